package registry

import "context"

type (
	noRetriesKey     struct{}
	redactedPathsKey struct{}
)

// WithoutRetries returns a context under which the first 404 or 403 is the result.
func WithoutRetries(ctx context.Context) context.Context {
	return context.WithValue(ctx, noRetriesKey{}, true)
}

func mayRetry(ctx context.Context) bool { return ctx.Value(noRetriesKey{}) == nil }

// WithRedactedPaths returns a context under which errors omit the request's
// path. It is for subjects that a record's payload names.
func WithRedactedPaths(ctx context.Context) context.Context {
	return context.WithValue(ctx, redactedPathsKey{}, true)
}

func redactPath(ctx context.Context, path string) string {
	if ctx.Value(redactedPathsKey{}) != nil {
		return "/…"
	}
	return path
}
