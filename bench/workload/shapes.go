package workload

import (
	"encoding/json"
	"fmt"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// The shapes here each lean on one part of the converter.

const columns = 200

// Wide makes flat records in which all of 200 fields are set.
func Wide(size int) *Workload { return flat(size, 1) }

// Sparse makes the same records with one field in 20 set.
func Sparse(size int) *Workload { return flat(size, 20) }

func flat(size, oneIn int) *Workload {
	kinds := []struct {
		name  string
		value func(dice) any
	}{
		{"string", func(d dice) any { return d.pick(plainWords...) }},
		{"int32", func(d dice) any { return d.IntN(1000) }},
		{"int64", func(d dice) any { return d.Int64N(1e12) }},
		{"double", func(d dice) any { return d.decimal(1000, 2) }},
		{"bool", func(dice) any { return true }},
	}
	schema := `syntax = "proto3"; message Flat {}`
	for i := range columns {
		schema = withField(schema, fmt.Sprintf("%s column_%d = %d;", kinds[i%len(kinds)].name, i, i+1))
	}
	return protobuf(size, schema, "Flat", func(d dice) object {
		record := object{}
		for i := range columns {
			if d.oneIn(oneIn) {
				record["column_"+strconv.Itoa(i)] = kinds[i%len(kinds)].value(d)
			}
		}
		return record
	})
}

// shape's records are not for a topic: their frames name the file's first message, whichever they hold.
func shape(size int, name protoreflect.Name, value func(dice) object) *Workload {
	return protobuf(size, schemaText("shapes.proto"), name, value)
}

// Maps makes records of two maps with about 20 entries each.
func Maps(size int) *Workload {
	return shape(size, "Stock", func(d dice) object {
		counts, shelves := object{}, object{}
		for range d.between(10, 30) {
			counts[d.code("item-", 6)] = d.IntN(1000)
			shelves[strconv.Itoa(d.IntN(100_000))] = d.pick(plainWords...)
		}
		return object{"counts": counts, "shelves": shelves}
	})
}

// Struct makes the typical record as a google.protobuf.Struct.
func Struct(size int) *Workload {
	return shape(size, "Form", func(d dice) object { return object{"answers": d.shipment()} })
}

// Any makes records that list a few small ones as google.protobuf.Any.
func Any(size int) *Workload {
	return shape(size, "Bundle", func(d dice) object {
		return object{"events": listOf(d.between(2, 6), func() object {
			scan := d.scan()
			scan["@type"] = "type.googleapis.com/parcels.Scan"
			return scan
		})}
	})
}

// WorldText makes records of text in many scripts.
func WorldText(size int) *Workload {
	return protobuf(size, schemaText("review.proto"), "Review", func(d dice) object {
		return object{"title": d.words(4, worldWords), "text": d.words(d.between(10, 70), worldWords)}
	})
}

// ShortFloats makes records of 100 numbers with up to two decimal places.
func ShortFloats(size int) *Workload {
	return floats(size, func(d dice) float64 { return d.decimal(1000, 2) })
}

// FullFloats makes records of 100 numbers that need every digit.
func FullFloats(size int) *Workload { return floats(size, dice.NormFloat64) }

func floats(size int, number func(dice) float64) *Workload {
	return protobuf(size, schemaText("trace.proto"), "Trace", func(d dice) object {
		next := func() float64 { return number(d) }
		return object{"doubles": listOf(50, next), "floats": listOf(50, next)}
	})
}

// Merged makes typical records with a patch appended, which sets a scalar again
// and adds to a message and a list.
func Merged(size int) *Workload {
	return protobuf(size, schemaText("shipment.proto"), "Shipment", dice.shipment, func(d dice) object {
		return object{"stage": "DELIVERED", "recipient": object{"street": d.street()}, "parcels": listOf(1, d.parcel)}
	})
}

// Unknown makes typical records with two fields that the schema lacks.
func Unknown(size int) *Workload {
	return Typical(size).change(func(i int, s *Sample) {
		extra := protowire.AppendVarint(protowire.AppendTag(nil, 90, protowire.VarintType), uint64(i))
		extra = protowire.AppendBytes(protowire.AppendTag(extra, 91, protowire.BytesType), s.Key)
		var value object
		check(json.Unmarshal(s.Want.Value, &value))
		value["@unknown"] = extra
		s.Body, s.Want.Value = append(s.Body, extra...), marshal(value)
	})
}
