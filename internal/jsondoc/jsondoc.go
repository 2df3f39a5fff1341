// Package jsondoc passes JSON values on as they were sent, on one line, once
// it knows that every warehouse will read them alike. It can check them
// against a JSON Schema, and describes that schema's fields.
package jsondoc

import (
	"bytes"
	"context"

	"github.com/protobridge/protobridge/internal/decode"
)

// Unframed is the schema of JSON that came with no framing.
var Unframed = &decode.Schema{ID: decode.NoID, Decoder: &Plan{}}

// A Plan converts the values of one JSON Schema. It is safe to share.
type Plan struct {
	typ       *decode.Type
	validator *validator // nil unless values are validated
}

// Compile returns the Plan of a schema. references holds, by name, the text of
// all that it refers to at any depth; nothing else is ever loaded. Without
// validate, values do not depend on the schema, so Compile cannot fail and
// describes what it can. With it, an error is a fault.Record.
func Compile(text string, references map[string]string, validate bool) (*Plan, error) {
	docs := newDocuments(text, references)
	plan := &Plan{typ: describe(docs)}
	if validate {
		var err error
		if plan.validator, err = newValidator(docs); err != nil {
			return nil, err
		}
	}
	return plan, nil
}

// Type describes the schema's top-level properties, under its title.
func (p *Plan) Type() *decode.Type { return p.typ }

// AppendJSON implements decode.Decoder.
func (p *Plan) AppendJSON(ctx context.Context, dst, body []byte) ([]byte, error) {
	out, err := Append(dst, body)
	if err == nil && p.validator != nil {
		err = p.validator.check(ctx, out[len(dst):])
	}
	if err != nil {
		return dst, err
	}
	return out, nil
}

const byteOrderMark = "\xef\xbb\xbf"

// Looks reports whether value starts like a JSON object or array.
func Looks(value []byte) bool {
	for _, c := range bytes.TrimPrefix(value, []byte(byteOrderMark)) {
		if !isSpace(c) {
			return c == '{' || c == '['
		}
	}
	return false
}
