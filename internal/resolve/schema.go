package resolve

import (
	"context"
	"fmt"

	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/jsondoc"
	"github.com/protobridge/protobridge/internal/monitor"
	"github.com/protobridge/protobridge/internal/registry"
)

var errEncrypted = fault.Record(fault.Encrypted, "the payload is encrypted by the schema's ENCRYPT_PAYLOAD rule, and protobridge holds no keys")

// A schema is what an id stands for: one of the formats, or an error.
type schema struct {
	id     schemaID
	label  *decode.Schema // the id alone, for dead letters
	loaded moment         // when it came from the registry
	// verification is nil if the registry did not serve the schema.
	verification *verification
	// err makes a dead letter of every record that the schema wrote. An
	// encrypted schema has a format too, and can serve as a reader or in an Any.
	err error

	protobuf *protobufSchema
	avro     *avroSchema
	json     *decode.Schema
}

func newSchema(id schemaID) *schema { return &schema{id: id, label: id.label()} }

func (s *schema) fail(err error) *schema {
	s.err = s.label.Blame(err)
	return s
}

// with returns a Schema that has this id.
func (s *schema) with(t *decode.Type, decoder decode.Decoder) *decode.Schema {
	label := &decode.Schema{ID: s.label.ID, GUID: s.label.GUID, Type: t}
	return &decode.Schema{ID: label.ID, GUID: label.GUID, Type: t, Decoder: decoder, Label: label}
}

const (
	// A compiled schema takes about baseMemory, and memoryPerByte for each byte
	// of its Protobuf descriptors or other text.
	baseMemory, memoryPerByte = 4 << 10, 32
	// largeSchema is the text, with references, past which schemas are compiled one at a time.
	largeSchema = 256 << 10
)

// loadSchema keeps a failure only for a short time: the id may be registered,
// or a reference restored.
func (r *Resolver) loadSchema(ctx context.Context, id schemaID) (*schema, keep, error) {
	s := newSchema(id)
	switch size, err := r.build(ctx, s); {
	case err == nil:
		return s, keep{size: baseMemory + memoryPerByte*size}, nil
	case fault.IsRecord(err):
		return s.fail(err), keep{life: absentLife, size: baseMemory + len(err.Error())}, nil
	default:
		return nil, keep{}, s.label.Blame(err)
	}
}

func (r *Resolver) build(ctx context.Context, s *schema) (size int, err error) {
	all, err := r.texts.get(ctx, s.id, r.now())
	if err != nil {
		return 0, err
	}
	s.loaded, s.verification = all.loaded, all.verification
	slots := r.compiling
	if all.size > largeSchema {
		slots = r.compilingLarge
	}
	select {
	case slots <- struct{}{}:
		defer func() { <-slots }()
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	size, err = guard(r.opts.Monitor, func() (int, error) { return r.compile(s, all) })
	if err == nil && all.root.EncryptsPayload {
		s.fail(errEncrypted)
	}
	return size, err
}

// compile sets the format of s, and returns the bytes that its memory goes by.
func (r *Resolver) compile(s *schema, all *sources) (size int, err error) {
	switch all.root.Format {
	case registry.Protobuf:
		if s.protobuf, err = r.compileProtobuf(s, all); err != nil {
			return 0, err
		}
		return s.protobuf.file.Size, nil
	case registry.Avro:
		s.avro, err = r.compileAvro(s, all)
		return all.size, err
	case registry.JSON:
		texts := map[string]string{}
		for _, reference := range all.references {
			texts[reference.name] = reference.text
		}
		plan, err := jsondoc.Compile(all.root.Text, texts, r.opts.JSONValidate)
		if err != nil {
			return 0, err
		}
		s.json = s.with(plan.Type(), plan)
		return all.size, nil
	}
	return 0, fmt.Errorf("schema type %.40q is not PROTOBUF, AVRO or JSON", all.root.Format)
}

// guard runs a compiler, and makes a bad record of its error or its panic.
func guard[T any](m *monitor.Monitor, compile func() (T, error)) (result T, err error) {
	defer func() {
		if p := recover(); p != nil {
			err = m.ReportPanic(p)
		}
		if err != nil && !fault.IsRecord(err) {
			err = fault.Record(fault.BadSchema, "%w", err)
		}
	}()
	return compile()
}

// An outcome is one type of a schema, ready to decode, or the fault.Record that prevents it.
type outcome struct {
	schema *decode.Schema
	err    error
}
