package dynamic

import (
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/fault"
)

// A dynamicpb message can take a hundred times the memory of its encoding, so
// what a record merges is weighed first. The costs are estimates, in bytes.
const (
	maxMergeCost = 512 << 20
	messageCost  = 400 // a dynamicpb.Message and its two maps
	valueCost    = 64
	byteCost     = 3  // gathered, parsed and encoded again
	runCost      = 64 // with the copies that a growing slice leaves behind
)

var errMergeCost = fault.Record(fault.Limit, "merging the fields that were sent twice needs more memory than the limit of %d MiB", maxMergeCost>>20)

// merge applies Protobuf's merge rules by parsing wire into a dynamicpb
// message and encoding that again. Nothing in the result is sent twice, at any
// depth, so no byte is merged again unless it lies in the payload of an Any.
func (w *walker) merge(p *Plan, wire []byte) (merged []byte, err error) {
	w.spent += byteCost * len(wire)
	if err := w.weigh(p, wire); err != nil {
		return nil, err
	}
	message := dynamicpb.NewMessage(p.desc)
	err = proto.UnmarshalOptions{Merge: true, AllowPartial: true, Resolver: &p.compiler.scope().types}.Unmarshal(wire, message)
	if err == nil {
		merged, err = proto.MarshalOptions{Deterministic: true, AllowPartial: true}.MarshalAppend(make([]byte, 0, len(wire)), message)
	}
	if err != nil {
		// The library's prefix varies between builds, on purpose.
		return nil, fault.Record(fault.Malformed, "%s", strings.TrimSpace(strings.TrimPrefix(err.Error(), "proto:")))
	}
	return merged, nil
}

// weigh charges the record for parsing a message, and refuses what the library must not be given.
func (w *walker) weigh(p *Plan, wire []byte) error {
	if w.depth > decode.MaxDepth {
		return decode.ErrDepth
	}
	p.ready()
	for len(wire) > 0 && w.spent <= maxMergeCost {
		tag, _, data, size, err := w.next(wire)
		f := p.field(tag)
		switch {
		case err != nil:
		case f == nil:
			if p.desc.IsMapEntry() {
				err = errStray // the library would drop it or, after a key, panic
			}
		case f.kind == entryKind:
			w.spent += valueCost
			err = w.weigh(f.plan, data)
		case f.kind == messageKind:
			if w.spent += messageCost; f.wireType == protowire.StartGroupType {
				w.spent += len(data) // time, not memory: the library scans a group once for each level
			}
			w.depth++
			err = w.weigh(f.plan, data)
			w.depth--
		case f.isPacked(tag):
			w.spent += valueCost * countPacked(f.wireType, data)
		default:
			w.spent += valueCost
		}
		if err != nil {
			return inField(f, noIndex, err)
		}
		wire = wire[size:]
	}
	if w.spent > maxMergeCost {
		return errMergeCost
	}
	return nil
}

func countPacked(wireType protowire.Type, data []byte) (count int) {
	for len(data) > 0 {
		_, size := readNumber(wireType, data)
		if size < 0 {
			break // the library reports it
		}
		count, data = count+1, data[size:]
	}
	return count
}
