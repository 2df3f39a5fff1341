package avro

import "github.com/protobridge/protobridge/internal/decode"

// describe lists the typed columns that the schema's JSON offers.
func (s *Schema) describe() *decode.Type {
	t := s.describeTop()
	for i, f := range s.fields {
		if f.name == decode.DataKey {
			t.Fields[i].Object = f.schema.describeObject()
		}
	}
	return t
}

// describeObject describes a record, or the records of a union as one type,
// which has no name if there are several. Without a record it returns nil.
func (s *Schema) describeObject() (merged *decode.Type) {
	places := map[string]int{}
	for _, record := range append([]*Schema{s}, s.branches...) {
		if record.kind != kindRecord {
			continue
		}
		if merged == nil {
			merged = &decode.Type{Name: record.name}
		} else {
			merged.Name = ""
		}
		for _, f := range record.describeTop().Fields {
			if i, known := places[f.Key]; !known {
				places[f.Key], merged.Fields = len(merged.Fields), append(merged.Fields, f)
			} else if merged.Fields[i].Kind != f.Kind {
				merged.Fields[i].Kind = decode.JSON
			}
		}
	}
	return merged
}

func (s *Schema) describeTop() *decode.Type {
	t := &decode.Type{Name: s.Name()}
	if s.kind != kindRecord {
		t.Fields = []decode.Field{{Whole: true, Kind: s.column()}}
	}
	for _, f := range s.fields {
		t.Fields = append(t.Fields, decode.Field{Key: f.name, Kind: f.schema.column()})
	}
	return t
}

func (s *Schema) column() decode.Kind {
	if s.kind != kindUnion {
		return columns[s.op()]
	}
	column, found := decode.JSON, false
	for _, branch := range s.branches {
		if branch.kind == kindNull {
			continue
		}
		if s.tags[branch] != untagged || found && branch.column() != column {
			return decode.JSON
		}
		column, found = branch.column(), true
	}
	return column
}

// columns leaves out the ops whose column is decode.JSON.
var columns = map[op]decode.Kind{
	opBoolean:        decode.Bool,
	opInt:            decode.Int32,
	opLong:           decode.Int64,
	opFloat:          decode.Float32,
	opDouble:         decode.Float64,
	opString:         decode.Text,
	opEnum:           decode.Text,
	opUUID:           decode.Text,
	opBytes:          decode.Bytes,
	opDecimal:        decode.Decimal,
	opBigDecimal:     decode.Decimal,
	opDate:           decode.Date,
	opTime:           decode.TimeOfDay,
	opTimestamp:      decode.Timestamp,
	opLocalTimestamp: decode.LocalTimestamp,
}
