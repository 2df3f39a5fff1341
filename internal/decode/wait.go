package decode

import (
	"context"

	"github.com/protobridge/protobridge/internal/fault"
)

// ErrWouldWait is what a Lookup or Decoder may return in place of a wait that its context forbids.
var ErrWouldWait = fault.Outage("the schema is not loaded yet")

type noWaiting struct{}

// WithoutWaiting returns a context that forbids waiting for a schema to load.
func WithoutWaiting(ctx context.Context) context.Context {
	return context.WithValue(ctx, noWaiting{}, true)
}

type topicKey struct{}

// WithTopic returns a context whose requests for schemas count against the named topic's share.
func WithTopic(ctx context.Context, name string) context.Context {
	return context.WithValue(ctx, topicKey{}, name)
}

// TopicOf returns the name that WithTopic was given, or "".
func TopicOf(ctx context.Context) string {
	name, _ := ctx.Value(topicKey{}).(string)
	return name
}

// MayWait is false for a context from WithoutWaiting.
func MayWait(ctx context.Context) bool { return ctx.Value(noWaiting{}) == nil }
