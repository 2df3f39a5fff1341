package jsondoc

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"runtime"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/protobridge/protobridge/internal/fault"
)

// maxSchemaObjects bounds a validated schema with its references, since the
// compiler's time grows with the square of this number.
const maxSchemaObjects = 20_000

// A validator lends out compiled copies of a schema. They are not shared,
// because each counts the work that one value causes.
type validator struct {
	parsed     map[*document]any
	addresses  map[string]*document
	redactName func(string) string
	idle       chan *compiled
	unmade     chan struct{} // a token for each copy that may still be compiled
}

type compiled struct {
	schema  *jsonschema.Schema
	verdict *jsonschema.Schema // the same, but it keeps no reasons
	budget  budget
}

// Under "if", the validator only wants to know whether a value fits. Copies
// of this schema have another in that place.
const verdictAddress = "mem://registry/.verdict"

var verdictSchema = map[string]any{"if": map[string]any{"type": "null"}, "else": false}

var errUnexplained = fault.Record(fault.Malformed, "JSON Schema validation: the value does not fit, and is too large to say where")

func newValidator(docs *documents) (*validator, error) {
	copies := runtime.GOMAXPROCS(0)
	declared := declaredNames{}
	v := &validator{
		parsed: map[*document]any{}, addresses: docs.byAddress, redactName: declared.redact,
		idle: make(chan *compiled, copies), unmade: make(chan struct{}, copies),
	}
	trees := treeBuilder{formatName: shorten}
	for _, doc := range docs.all {
		err := doc.err
		if err == nil {
			v.parsed[doc], err = trees.build(doc.top.text)
		}
		if err != nil && doc.name != "" {
			err = fmt.Errorf("reference %q: %w", doc.name, err)
		}
		if err != nil {
			return nil, fault.Record(fault.BadSchema, "JSON Schema: %w", err)
		}
		adapt(v.parsed[doc], doc)
		declared.collect(v.parsed[doc])
		doc.top = nil // the description is made, and the text can go
	}
	if trees.objects > maxSchemaObjects {
		return nil, fault.Record(fault.Limit, "JSON Schema has more than the limit of %d objects for PROTOBRIDGE_JSON_VALIDATE", maxSchemaObjects)
	}
	first, err := v.compile()
	if err != nil {
		return nil, err
	}
	v.idle <- first
	for range copies - 1 {
		v.unmade <- struct{}{}
	}
	return v, nil
}

var knownDraft = regexp.MustCompile(`^https?://json-schema\.org/(draft-0[467]|draft/2019-09|draft/2020-12)/schema#?$`)

// adapt makes the compiler read a document as the registry does.
func adapt(parsed any, doc *document) {
	top, ok := parsed.(map[string]any)
	if !ok {
		return
	}
	if draft, _ := top["$schema"].(string); !knownDraft.MatchString(draft) {
		delete(top, "$schema")
	}
	deduplicateIDs(top, doc)
	for keyword, other := range otherSpelling {
		definitions, _ := top[keyword].(map[string]any)
		for name := range definitions {
			if top[other] == nil {
				top[other] = map[string]any{}
			}
			// A copy would repeat anchors, so the entry refers to the original.
			if twins, ok := top[other].(map[string]any); ok && twins[name] == nil {
				twins[name] = map[string]any{"$ref": "#/" + keyword + "/" + pointerStep(name)}
			}
		}
	}
	// Whichever address a document is loaded by, its references start from one place.
	top[idKeyword(doc.top)] = doc.address.String()
}

// Load implements jsonschema.URLLoader with the registry's references alone.
func (v *validator) Load(address string) (any, error) {
	if address == verdictAddress {
		return verdictSchema, nil
	}
	if doc := v.addresses[address]; doc != nil {
		return v.parsed[doc], nil
	}
	return nil, errors.New("it is not among the schema's references in the registry, and nothing else is loaded")
}

func (v *validator) compile() (*compiled, error) {
	c := new(compiled)
	compiler := jsonschema.NewCompiler()
	compiler.DefaultDraft(jsonschema.Draft7)
	compiler.UseLoader(v)
	c.budget.attach(compiler)
	template, err := compiler.Compile(verdictAddress)
	if err == nil {
		c.schema, err = compiler.Compile(rootAddress.String())
	}
	if err != nil {
		return nil, fault.Record(fault.BadSchema, "JSON Schema does not compile: %w", err)
	}
	verdictOf := func(schema *jsonschema.Schema) *jsonschema.Schema {
		verdict := *template
		verdict.If, verdict.Extensions = schema, nil
		return &verdict
	}
	for _, h := range c.budget.hooks {
		h.boundErrors(verdictOf)
	}
	c.verdict = verdictOf(c.schema)
	return c, nil
}

func (v *validator) borrow(ctx context.Context) (*compiled, error) {
	select {
	case c := <-v.idle:
		return c, nil
	default:
	}
	select {
	case c := <-v.idle:
		return c, nil
	case <-v.unmade:
		return v.compile()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// check validates text that Append wrote.
func (v *validator) check(ctx context.Context, text []byte) error {
	c, err := v.borrow(ctx)
	if err != nil {
		return err
	}
	defer func() { v.idle <- c }()
	tree := treeBuilder{formatName: v.redactName}
	value, err := tree.build(text)
	if err != nil {
		return err
	}
	invalid, err := c.budget.validate(c.verdict, value, baseSteps+stepsPerByte*len(text), false)
	if invalid == nil {
		return err
	}
	// Each reason holds a copy of its path, so finding them has a budget that does not grow.
	if tree.weight < baseSteps {
		if invalid, _ = c.budget.validate(c.schema, value, baseSteps, true); invalid != nil {
			return explain(invalid, value, v.redactName)
		}
	}
	return errUnexplained
}
