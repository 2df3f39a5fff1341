package jsondoc

import (
	"strconv"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// A hook runs after the validator has applied one subschema to one value.
type hook struct {
	budget *budget
	schema *jsonschema.Schema
	// items is the schema of an array's items from firstItem on.
	items     *jsonschema.Schema
	firstItem int
}

// boundErrors rearranges the compiled schema. The validator goes on to the end
// of an array, and keeps an error for each branch that each item fails, which
// can take thousands of times the value's size. So the hook takes over the
// items, and other loops get a schema that fails with one error.
func (h *hook) boundErrors(verdictOf func(*jsonschema.Schema) *jsonschema.Schema) {
	s := h.schema
	if every, ok := s.Items.(*jsonschema.Schema); ok {
		h.items, s.Items, s.AdditionalItems = every, nil, nil
	} else if rest, ok := s.AdditionalItems.(*jsonschema.Schema); ok {
		tuple, _ := s.Items.([]*jsonschema.Schema)
		h.items, h.firstItem, s.AdditionalItems = rest, len(tuple), nil
	} else {
		h.items, h.firstItem, s.Items2020 = s.Items2020, len(s.PrefixItems), nil
	}
	for _, each := range []**jsonschema.Schema{&s.Contains, &s.PropertyNames, &s.UnevaluatedItems, &s.UnevaluatedProperties} {
		if *each != nil {
			*each = verdictOf(*each)
		}
	}
}

// Validate implements jsonschema.SchemaExt. A large value counts for more: the
// validator reads all of it, and a part of the wrong type never gets here.
func (h *hook) Validate(ctx *jsonschema.ValidatorContext, value any) {
	size := 1
	if s := h.schema; h.budget.explaining {
		size += len(s.AllOf) + len(s.AnyOf) + len(s.OneOf) + len(s.Required)
	}
	var items []any
	switch value := value.(type) {
	case []any:
		items, size = value, size+len(value)
	case map[string]any:
		if h.budget.explaining {
			size += len(value) // each member may leave a reason
		}
		size += len(value) / 8
	case string:
		size += len(value) / 64
	}
	h.budget.spend(size * stepsAt(len(ctx.ValueLocation())))

	for i, failures := h.firstItem, 0; h.items != nil && i < len(items); i++ {
		if err := ctx.Validate(h.items, items[i], []string{strconv.Itoa(i)}); err != nil {
			ctx.AddErr(err)
			if failures++; !h.budget.explaining || failures > maxReasons {
				return
			}
		}
	}
}
