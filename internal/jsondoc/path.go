package jsondoc

import (
	"fmt"
	"strings"

	"github.com/protobridge/protobridge/internal/decode"
)

// declaredNames are the member names that a schema's text declares. Any other
// name is payload, such as a map's key, and errors must not show it.
type declaredNames map[string]bool

// undeclared stands for a name that the schema does not declare.
const undeclared = "*"

// maxShown bounds the steps and each name of a path.
const maxShown = 64

// collect adds the names under "properties" and "required", at any depth of a parsed schema.
func (d declaredNames) collect(schema any) {
	switch schema := schema.(type) {
	case []any:
		for _, item := range schema {
			d.collect(item)
		}
	case map[string]any:
		properties, _ := schema["properties"].(map[string]any)
		for name := range properties {
			d[name] = true
		}
		required, _ := schema["required"].([]any)
		for _, name := range required {
			if name, ok := name.(string); ok {
				d[name] = true
			}
		}
		for _, member := range schema {
			d.collect(member)
		}
	}
}

// redact returns a name from a value as errors may show it.
func (d declaredNames) redact(name string) string {
	if !d[name] {
		return undeclared
	}
	return shorten(name)
}

// A path is a decode.Path of bounded length.
type path struct{ decode.Path }

func (p path) String() string { return p.Text(maxShown) }

func (p path) wrap(err error) error {
	if len(p.Path) == 0 {
		return err
	}
	return fmt.Errorf("field %s: %w", p, err)
}

func shorten(name string) string {
	if len(name) > maxShown {
		return strings.ToValidUTF8(name[:maxShown], "") + "…"
	}
	return name
}
