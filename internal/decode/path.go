package decode

import (
	"slices"
	"strconv"
	"strings"
)

// A Path leads to a field, such as items[2].sku. It is built from the field
// outwards, and only on failure.
type Path []string

// InField puts a field's name at the front of the path.
func (p *Path) InField(name string) { *p = append(*p, "."+name) }

// InItem puts an index at the front of the path.
func (p *Path) InItem(index int) { *p = append(*p, "["+strconv.Itoa(index)+"]") }

// Text leaves out the middle of a path that has more than maxSteps.
func (p Path) Text(maxSteps int) string {
	steps := slices.Clone(p)
	slices.Reverse(steps)
	if len(steps) > maxSteps {
		steps = slices.Replace(steps, maxSteps/2, len(steps)-maxSteps/2, "…")
	}
	return strings.TrimPrefix(strings.Join(steps, ""), ".")
}
