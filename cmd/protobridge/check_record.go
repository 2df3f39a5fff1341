package main

import (
	"context"
	"fmt"

	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/sink"
	"github.com/protobridge/protobridge/internal/source"
)

// advice says what to change for each cause of a dead letter.
var advice = map[fault.Cause]string{
	fault.Frame:         "if the topic's records are not from a registry's serializer, add it to PROTOBRIDGE_TOPIC_EXCLUDE",
	fault.UnknownSchema: "check that PROTOBRIDGE_REGISTRY_URL and PROTOBRIDGE_REGISTRY_CONTEXT are the producer's",
	fault.Internal:      "this is a bug in protobridge; report it with the stack from the log",
	fault.Malformed:     "check that PROTOBRIDGE_REGISTRY_URL and PROTOBRIDGE_REGISTRY_CONTEXT are the producer's, or add the topic to PROTOBRIDGE_TOPIC_EXCLUDE",
}

// checkRecord converts a topic's newest record. It shows the type, not the data.
func (a *app) checkRecord(ctx context.Context, r *report, from *origin, f source.Finding) {
	what := "  newest record"
	var batch sink.Batch
	writer := a.format().NewWriter(f.Topic, from.resolver.Lookup(f.Topic))
	err := within(ctx, func(ctx context.Context) error { return writer.Append(ctx, &batch, f.Newest) })
	switch {
	case err != nil:
		r.add(what, "", err, "check PROTOBRIDGE_REGISTRY_URL and its credentials")
	case len(batch.Letters) > 0:
		letter := batch.Letters[0]
		hint, ok := advice[letter.Cause]
		if !ok {
			hint = "mend the producer, or add the topic to PROTOBRIDGE_TOPIC_EXCLUDE"
		}
		r.add(what, "", fmt.Errorf("would be a dead letter: %s", letter.Error), hint)
	default:
		if from.checkSubjects != nil {
			err = within(ctx, func(ctx context.Context) error { return from.checkSubjects(ctx, f.Topic, f.Newest) })
		}
		r.add(what, describeRow(batch.Rows[0]), err, "check PROTOBRIDGE_REGISTRY_URL and its credentials")
	}
}

func describeRow(row sink.Row) string {
	if row.Record.Value == nil {
		return "a tombstone"
	}
	text := fmt.Sprintf("a row of %d bytes", row.Line.End-row.Line.Start)
	if name := row.Schema.TypeName(); name != "" {
		text += fmt.Sprintf(", of type %q", name)
	}
	return text
}
