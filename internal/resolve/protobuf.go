package resolve

import (
	"context"
	"fmt"
	"sync/atomic"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/dynamic"
	"github.com/protobridge/protobridge/internal/resolve/protofile"
)

// A protobufSchema makes the decoder of each message when a frame first names it.
type protobufSchema struct {
	*Resolver
	schema   *schema
	file     *protofile.File
	compiler *dynamic.Compiler

	decoders *cache[decoderKey, outcome]
	// shared repeats, by Message.Number, the decoders that serve every topic.
	shared []atomic.Pointer[decode.Schema]
}

type decoderKey struct {
	choice
	topic *topicState // only if the schema has an Any, whose subject depends on it
}

func (r *Resolver) compileProtobuf(s *schema, all *sources) (*protobufSchema, error) {
	references := make([]protofile.Source, len(all.references))
	for i, reference := range all.references {
		references[i] = protofile.Source{Path: reference.name, Text: reference.text}
	}
	file, err := protofile.Compile(all.root.Text, references)
	if err != nil {
		return nil, err
	}
	p := &protobufSchema{
		Resolver: r, schema: s, file: file, compiler: dynamic.NewCompiler(file.Descriptor, r.opts.Protobuf),
		shared: make([]atomic.Pointer[decode.Schema], len(file.Messages)),
	}
	p.decoders = newCache(r.now, p.loadDecoder)
	return p, nil
}

func (p *protobufSchema) open(ctx context.Context, l *lookup) (*decode.Schema, []byte, error) {
	chosen, body, err := chooseMessage(p.file, &l.frame, p.entries)
	if err != nil {
		return nil, nil, err
	}
	shareable := !chosen.bare && !p.file.HasAny
	if shareable {
		if schema := p.shared[chosen.message.Number].Load(); schema != nil {
			return schema, body, nil
		}
	}
	key := decoderKey{choice: chosen}
	if p.file.HasAny {
		key.topic = l.topic
	}
	decoder, err := p.decoders.get(ctx, key, l.started)
	if err != nil {
		return nil, nil, err
	}
	if shareable {
		p.shared[chosen.message.Number].Store(decoder.schema)
	}
	return decoder.schema, body, decoder.err
}

func (p *protobufSchema) loadDecoder(_ context.Context, key decoderKey) (outcome, keep, error) {
	schema, err := guard(p.opts.Monitor, func() (*decode.Schema, error) {
		plan, err := p.compiler.Plan(key.message.Descriptor)
		if err != nil {
			return nil, err
		}
		decoder := plan.Decoder(func(ctx context.Context, name protoreflect.FullName) (*dynamic.Plan, error) {
			return p.findAny(ctx, key.topic, name)
		})
		if key.bare {
			decoder = bareDecoder{decoder}
		}
		return p.schema.with(plan.Type(), decoder), nil
	})
	return outcome{schema, err}, keep{}, nil
}

// A bareDecoder says in its errors how the frame was read, since bad indexes
// can look like the start of a body.
type bareDecoder struct{ decode.Decoder }

func (d bareDecoder) AppendJSON(ctx context.Context, dst, body []byte) ([]byte, error) {
	dst, err := d.Decoder.AppendJSON(ctx, dst, body)
	if err != nil {
		err = fmt.Errorf("no valid message index, so read as the first message: %w", err)
	}
	return dst, err
}

// findAny looks for the type in an Any in the latest version of each subject that may declare it.
func (r *Resolver) findAny(ctx context.Context, topic *topicState, name protoreflect.FullName) (*dynamic.Plan, error) {
	now := r.now()
	for _, subjects := range r.anySubjects {
		subject, err := subjects.get(ctx, topic.name, string(name), now, 0)
		if err != nil {
			return nil, err
		}
		if subject.absent != nil {
			continue
		}
		s, err := r.getSchema(ctx, subject.id, topic, now)
		if err != nil {
			return nil, err
		}
		if s.protobuf == nil {
			continue
		}
		if message := s.protobuf.file.Find(name); message != nil {
			return s.protobuf.compiler.Plan(message)
		}
	}
	return nil, nil
}
