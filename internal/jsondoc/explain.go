package jsondoc

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"

	"github.com/protobridge/protobridge/internal/fault"
)

// maxReasons is how many mismatches an error spells out.
const maxReasons = 5

// A mismatch is one rule that one field breaks.
type mismatch struct {
	location []string
	// missing is the name, from the schema, of a member that the value at location lacks.
	missing *string
	rule    string
}

// A reason is a mismatch as an error shows it.
type reason struct {
	depth       int
	field, rule string
}

// explain words the validator's error anew, since its own text quotes values.
// The deepest fields come first: in a oneOf, they belong to the nearest branch.
func explain(invalid *jsonschema.ValidationError, value any, redactName func(string) string) error {
	var found []reason
	for _, m := range mismatches(nil, invalid) {
		field := m.buildPath(value, redactName)
		found = append(found, reason{len(field.Path), field.String(), m.rule})
	}
	slices.SortFunc(found, func(a, b reason) int {
		return cmp.Or(b.depth-a.depth, cmp.Compare(a.field, b.field), cmp.Compare(a.rule, b.rule))
	})
	found = slices.Compact(found)

	var reasons []string
	for _, r := range found[:min(len(found), maxReasons)] {
		if r.depth == 0 {
			reasons = append(reasons, "the value "+r.rule)
		} else {
			reasons = append(reasons, fmt.Sprintf("field %s %s", r.field, r.rule))
		}
	}
	if len(found) > maxReasons {
		reasons = append(reasons, "and more")
	}
	return fault.Record(fault.Malformed, "JSON Schema validation: %s", strings.Join(reasons, "; "))
}

func mismatches(found []mismatch, e *jsonschema.ValidationError) []mismatch {
	here := func(rule string) []mismatch { return append(found, mismatch{location: e.InstanceLocation, rule: rule}) }
	missing := func(rule string, names []string) []mismatch {
		for i := range names {
			found = append(found, mismatch{e.InstanceLocation, &names[i], rule})
		}
		return found
	}
	switch k := e.ErrorKind.(type) {
	case *kind.Required:
		return missing("is required", k.Missing)
	case *kind.Dependency:
		return missing("is required with "+k.Prop, k.Missing)
	case *kind.DependentRequired:
		return missing("is required with "+k.Prop, k.Missing)
	case *kind.AdditionalProperties:
		for _, name := range k.Properties {
			found = append(found, mismatch{location: append(slices.Clip(e.InstanceLocation), name), rule: "is not allowed"})
		}
		return found
	case *kind.PropertyNames:
		// The validator reuses the memory of this kind's location.
		return append(found, mismatch{rule: `holds a name that breaks "propertyNames"`})
	case *kind.Type:
		return here("is " + k.Got + ", not " + strings.Join(k.Want, " or "))
	case *kind.Format:
		return here("is not in the format " + k.Want)
	case *kind.FalseSchema, *kind.Not:
		return here("is not allowed")
	case *kind.RefCycle:
		return here("has a schema that refers to itself without end")
	case *kind.OneOf:
		if len(k.Subschemas) > 0 {
			return here(`fits more than one branch of "oneOf"`)
		}
	case *kind.Contains, *kind.MinContains:
		return here(`breaks "contains"`)
	}
	if len(e.Causes) == 0 {
		return here(fmt.Sprintf("breaks %q", strings.Join(e.ErrorKind.KeywordPath(), "/")))
	}
	for _, cause := range e.Causes {
		found = mismatches(found, cause)
	}
	return found
}

// buildPath looks at the value, since a location does not tell indexes from names.
func (m mismatch) buildPath(value any, redactName func(string) string) path {
	var p path
	for _, step := range m.location {
		if array, ok := value.([]any); ok {
			index, _ := strconv.Atoi(step)
			p.InItem(index)
			value = array[index]
		} else {
			object, _ := value.(map[string]any)
			p.InField(redactName(step))
			value = object[step]
		}
	}
	if m.missing != nil {
		p.InField(shorten(*m.missing))
	}
	slices.Reverse(p.Path)
	return p
}
