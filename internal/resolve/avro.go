package resolve

import (
	"context"
	"fmt"
	"slices"

	"github.com/protobridge/protobridge/internal/avro"
	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/fault"
)

// An avroSchema makes a decoder for each pair of written type and reader. The
// written type is the schema or, in a top-level union, the record's branch.
type avroSchema struct {
	*Resolver
	schema *schema
	root   *avro.Schema

	asWritten outcome // for root, with no reader
	decoders  *cache[reading, outcome]
}

type reading struct {
	writer *avro.Schema
	reader schemaID // zero for none
	// readerVerification tells apart the schemas that have had the reader's id.
	readerVerification *verification
	// isUnionKey asks for the branch's tag, since a row has no type for its key.
	isUnionKey bool
}

func (r *Resolver) compileAvro(s *schema, all *sources) (*avroSchema, error) {
	var texts []string
	for _, reference := range all.references {
		// A reference's name plays no part in Avro, so one schema may come under two.
		if !slices.Contains(texts, reference.text) {
			texts = append(texts, reference.text)
		}
	}
	root, err := avro.Parse(all.root.Text, texts)
	if err != nil {
		return nil, err
	}
	a := &avroSchema{Resolver: r, schema: s, root: root}
	a.asWritten, a.decoders = a.plan(reading{writer: root}, nil), newCache(r.now, a.loadDecoder)
	return a, nil
}

func (a *avroSchema) open(ctx context.Context, l *lookup, isKey bool) (*decode.Schema, []byte, error) {
	writer, body, err := a.root.Branch(l.frame.body(l.frame.rest))
	if err != nil {
		return nil, nil, err
	}
	key := reading{writer: writer, isUnionKey: isKey && writer != a.root}
	if !isKey && a.readers != nil {
		// An answer from before this schema was seen may name an older
		// version, which would drop the new fields.
		subject, err := a.readers.get(ctx, l.topic.name, writer.Name(), l.started, a.schema.loaded)
		if err != nil {
			return nil, nil, err
		}
		if subject.absent != nil {
			return nil, nil, subject.absent
		}
		if l.lastReader == nil || l.lastReader.id != subject.id {
			reader, err := a.getSchema(ctx, subject.id, l.topic, l.started)
			if err != nil {
				return nil, nil, err
			}
			l.lastReader = reader
		}
		key.reader, key.readerVerification = subject.id, l.lastReader.verification
	}
	decoder := a.asWritten
	if key != (reading{writer: a.root}) {
		if decoder, err = a.decoders.get(ctx, key, l.started); err != nil {
			return nil, nil, err
		}
	}
	return decoder.schema, body, decoder.err
}

func (a *avroSchema) loadDecoder(ctx context.Context, key reading) (outcome, keep, error) {
	if key.isUnionKey || key.reader == (schemaID{}) && a.opts.BareValues {
		return a.plan(key, a.root), keep{}, nil
	}
	if key.reader == (schemaID{}) {
		return a.plan(key, nil), keep{}, nil
	}
	reader, err := a.schemas.get(ctx, key.reader, a.now())
	switch {
	case err != nil:
		return outcome{}, keep{}, err
	case reader.avro != nil && a.opts.BareValues && a.readers.byRecord:
		// Each branch has a reader of its own, so the writer's union decides on the tag.
		return a.plan(key, reader.avro.root.InheritTag(a.root, key.writer)), keep{}, nil
	case reader.avro != nil:
		return a.plan(key, reader.avro.root), keep{}, nil
	case reader.err != nil:
		err = fmt.Errorf("PROTOBRIDGE_AVRO_READER names %w", reader.err)
	default:
		err = fault.Record(fault.BadSchema, "PROTOBRIDGE_AVRO_READER names schema %s, which is not Avro; see PROTOBRIDGE_VALUE_SUBJECT", reader.id)
	}
	return outcome{err: err}, keep{life: absentLife}, nil
}

func (a *avroSchema) plan(key reading, reader *avro.Schema) outcome {
	schema, err := guard(a.opts.Monitor, func() (*decode.Schema, error) {
		plan, err := avro.Compile(key.writer, reader, avro.Options{
			Timestamps: a.opts.Protobuf.Timestamps, RawBytes: key.writer == a.root, TagTopLevel: key.isUnionKey || a.opts.BareValues,
		})
		if err != nil {
			return nil, err
		}
		return a.schema.with(plan.Type(), plan), nil
	})
	return outcome{schema, err}
}
