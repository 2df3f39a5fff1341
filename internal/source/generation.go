package source

import (
	"regexp"
	"strconv"
)

// InGeneration returns the topic as its rows name it after the broker has
// reused a partition's offsets so many times.
func (t Topic) InGeneration(generation int) Topic {
	if generation > 0 {
		t.ID += "." + strconv.Itoa(generation)
	}
	return t
}

var generationSuffix = regexp.MustCompile(`\.[1-9][0-9]*$`)

// TrimGeneration returns a topic id without what InGeneration may have added.
func TrimGeneration(id string) string { return generationSuffix.ReplaceAllLiteralString(id, "") }
