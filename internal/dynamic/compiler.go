// Package dynamic turns Protobuf bytes into JSON, given only a descriptor.
//
// A Compiler turns each message descriptor into a Plan, once. A walker then
// follows the plan over the wire bytes and appends JSON as it goes, without
// building a message. Only fields that need Protobuf's merge rules are parsed
// into a dynamicpb message first; see merge.go.
package dynamic

import (
	"sync"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/timestamps"
)

// Options are the settings that shape the JSON.
type Options struct {
	Timestamps   timestamps.Mode
	JSONNames    bool // lowerCamelCase or json_name, not the name in the schema
	ZeroValues   bool // write fields that have no presence even if they are zero
	Int64Numbers bool // write 64-bit integers without quotes
}

// A Compiler makes the plans of one schema. It is safe to share.
type Compiler struct {
	opts  Options
	scope func() *scope

	plans sync.Map // from protoreflect.MessageDescriptor to *Plan
	enums sync.Map // from protoreflect.EnumDescriptor to *enum
}

// NewCompiler returns the Compiler of a file. The file and its imports are
// where extensions and the types of Any values are looked for.
func NewCompiler(file protoreflect.FileDescriptor, opts Options) *Compiler {
	c := &Compiler{opts: opts}
	c.scope = sync.OnceValue(func() *scope { return newScope(c, file) })
	return c
}

// Plan returns the plan of a message of the schema.
func (c *Compiler) Plan(md protoreflect.MessageDescriptor) (*Plan, error) {
	if md.IsPlaceholder() {
		return nil, fault.Record(fault.BadSchema, "message %s is not defined", md.FullName())
	}
	return c.plan(md), nil
}

// plan returns the one plan of a message, which may not be compiled yet. So
// recursive types need no care, and a type that no record holds costs little.
func (c *Compiler) plan(md protoreflect.MessageDescriptor) *Plan {
	p, ok := c.plans.Load(md)
	if !ok {
		p, _ = c.plans.LoadOrStore(md, &Plan{compiler: c, desc: md, form: formOf(md)})
	}
	return p.(*Plan)
}
