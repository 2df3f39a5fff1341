package resolve

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/source"
)

// maxListedSubjects keeps the error of a widely shared schema readable.
const maxListedSubjects = 3

// CheckSubjects returns an error if the schema id of a record's value belongs to
// no subject of its topic or type. That is the sign of another registry's id,
// whose schema here may decode the record as the wrong type. It returns nil for
// a value with no id, and if the registry does not list an id's subjects.
func (r *Resolver) CheckSubjects(ctx context.Context, topic source.Topic, record *source.Record) error {
	value, err := r.Lookup(topic).Value(ctx, record)
	if err != nil && !fault.IsRecord(err) {
		return err
	}
	if err != nil || value.Schema == nil || value.Schema.ID < 0 {
		return nil //nolint:nilerr // converting the record reports a bad one
	}
	owners, err := r.client.ListSubjects(ctx, int32(value.Schema.ID))
	if errors.Is(err, errors.ErrUnsupported) {
		return nil
	} else if err != nil {
		return err
	}
	expected := r.listValueSubjects(topic.Name, value.Schema.TypeName())
	if slices.ContainsFunc(expected, func(subject string) bool { return slices.Contains(owners, subject) }) {
		return nil
	}
	for _, subject := range expected {
		if target, err := r.client.ResolveAlias(ctx, subject); err != nil || slices.Contains(owners, target) {
			return err
		}
	}
	found := "no subject"
	if len(owners) > 0 {
		found = fmt.Sprintf("the subjects %q", owners[:min(len(owners), maxListedSubjects)])
	}
	return fmt.Errorf("schema %d belongs to %s, and to none of this topic or type, such as %q, so rows may have the wrong type; "+
		"check that PROTOBRIDGE_REGISTRY_URL and PROTOBRIDGE_REGISTRY_CONTEXT are the producer's, "+
		"or give its subjects' template in PROTOBRIDGE_VALUE_SUBJECT", value.Schema.ID, found, expected[0])
}

// listValueSubjects names the subjects of the configured strategy and of the standard ones.
func (r *Resolver) listValueSubjects(topic, typeName string) []string {
	topics := []string{topic}
	// MirrorMaker puts the source cluster's name before a topic's, and leaves subjects alone.
	if _, original, ok := strings.Cut(topic, "."); ok {
		topics = append(topics, original)
	}
	var subjects []string
	for _, topic := range topics {
		for _, template := range []string{r.valueSubject, "{topic}-value", "{record}", "{topic}-{record}"} {
			if subject := expandTemplate(template, topic, typeName); !slices.Contains(subjects, subject) {
				subjects = append(subjects, subject)
			}
		}
	}
	return subjects
}
