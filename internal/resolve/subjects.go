package resolve

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/registry"
)

// aliasLife is long because the answer only words a message.
const aliasLife = 10 * time.Minute

// subjects remembers what the registry says of the subjects of one template.
// Its keys are the template's parts, so that a hit builds no string.
type subjects struct {
	byTopic, byRecord bool
	answers           *cache[subjectParts, found]
}

type subjectParts struct{ topic, record string }

// found is the id under a subject, where that matters, or why there is none.
type found struct {
	id     schemaID
	absent error // a fault.Record
}

func newSubjects(now clock, template string, find func(ctx context.Context, subject string) (found, keep, error)) *subjects {
	return &subjects{
		byTopic: strings.Contains(template, "{topic}"), byRecord: strings.Contains(template, "{record}"),
		answers: newCache(now, func(ctx context.Context, parts subjectParts) (found, keep, error) {
			subject := expandTemplate(template, parts.topic, parts.record)
			answer, keep, err := find(ctx, subject)
			keep.size = len(subject)
			return answer, keep, err
		}),
	}
}

func expandTemplate(template, topic, record string) string {
	return strings.NewReplacer("{topic}", topic, "{record}", record).Replace(template)
}

// get returns an answer that is fresh at now, and was asked for no earlier than since.
func (s *subjects) get(ctx context.Context, topic, record string, now, since moment) (found, error) {
	var parts subjectParts
	if s.byTopic {
		parts.topic = topic
	}
	if s.byRecord {
		parts.record = record
	}
	return s.answers.getSince(ctx, parts, now, since)
}

// anyTemplates are the subjects under which the type in an Any is looked for, in order.
func anyTemplates(valueSubject string) []string {
	templates := []string{"{record}", "{topic}-{record}"}
	if strings.Contains(valueSubject, "{record}") && !slices.Contains(templates, valueSubject) {
		templates = append(templates, valueSubject)
	}
	return templates
}

// findKeySubject keeps a subject that exists for good: it may be deleted, but
// the keys that it framed remain.
func (r *Resolver) findKeySubject(ctx context.Context, subject string) (found, keep, error) {
	err := r.client.Exists(ctx, subject)
	if err == nil {
		return found{}, keep{}, nil
	}
	if errors.Is(err, registry.ErrAbsent) {
		if chain := r.aliasChain(ctx, subject); chain != "" {
			r.log.Error("PROTOBRIDGE_KEY_SUBJECT is not found, so keys stay plain bytes", "subject", subject, "reason", chain)
		}
	}
	return r.failedTry(subject, err)
}

// findAnySubject shows template in errors and the log, since the type's name in subject is payload.
func (r *Resolver) findAnySubject(ctx context.Context, template, subject string) (found, keep, error) {
	id, err := r.client.IDOf(registry.WithRedactedPaths(ctx), subject, registry.Latest)
	if err != nil {
		return r.failedTry(template, err)
	}
	return found{id: schemaID{low: uint64(id)}}, keep{life: latestLife}, nil
}

// failedTry takes "not found" and "forbidden" as absent, for a subject that need not exist.
func (r *Resolver) failedTry(subject string, err error) (found, keep, error) {
	if errors.Is(err, registry.ErrForbidden) {
		r.log.Warn("the registry forbids reading a subject, so it counts as absent", "subject", subject)
	} else if !fault.IsRecord(err) {
		return found{}, keep{}, fmt.Errorf("subject %s: %w", subject, err)
	}
	return found{absent: registry.ErrAbsent}, keep{life: absentLife}, nil
}

func (r *Resolver) findReader(ctx context.Context, v version) (found, keep, error) {
	id, err := r.client.IDOf(ctx, v.subject, v.number)
	switch {
	case err == nil && v.number == registry.Latest:
		return found{id: schemaID{low: uint64(id)}}, keep{life: latestLife}, nil
	case err == nil:
		return found{id: schemaID{low: uint64(id)}}, keep{}, nil
	case !fault.IsRecord(err):
		return found{}, keep{}, fmt.Errorf("subject %s: %w", v.subject, err)
	}
	if chain := r.aliasChain(ctx, v.subject); chain != "" {
		err = fmt.Errorf("%w: %s", err, chain)
	}
	err = fmt.Errorf("PROTOBRIDGE_AVRO_READER needs %s (see PROTOBRIDGE_VALUE_SUBJECT): %w", v, err)
	return found{absent: err}, keep{life: absentLife}, nil
}

func (r *Resolver) aliasChain(ctx context.Context, subject string) string {
	chain, _ := r.aliases.get(ctx, subject, r.now()) // fails only if ctx has ended
	return chain
}

func (r *Resolver) loadAliasChain(ctx context.Context, subject string) (string, keep, error) {
	chain := r.client.AliasChain(ctx, subject)
	return chain, keep{life: aliasLife, size: len(subject) + len(chain)}, nil
}
