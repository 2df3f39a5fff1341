package registry

import (
	"context"
	"errors"
	"fmt"
	"strconv"
)

// errAbsentOrForbidden is a 403 for one id or reference, from a registry that
// serves other ids. Redpanda answers so for an id that does not exist.
var errAbsentOrForbidden = fmt.Errorf("%w, or the credentials may not read it (status 403)", ErrAbsent)

// maxSampledSubjects bounds the search for a readable id.
const maxSampledSubjects = 3

// classifyForbidden calls fetch, and tells a 403 for that one schema from
// credentials that can read none, which must not make dead letters.
func (c *Client) classifyForbidden(ctx context.Context, s *server, fetch func() error) error {
	err := fetch()
	if !errors.Is(err, ErrForbidden) || !mayRetry(ctx) || !c.canReadAnyID(ctx, s) {
		return err
	}
	// The right to read may have been restored since the first request.
	if err = fetch(); errors.Is(err, ErrForbidden) {
		return errAbsentOrForbidden
	}
	return err
}

// canReadAnyID asks for the id that was served last, and then for those of a few subjects.
func (c *Client) canReadAnyID(ctx context.Context, s *server) bool {
	canRead := func(id int32) bool {
		_, err := c.fetchByID(ctx, s, id)
		return err == nil
	}
	if id := c.lastServedID.Load(); id != nil && canRead(*id) {
		return true
	}
	query := c.buildSubjectsQuery()
	query.Set("limit", strconv.Itoa(maxSampledSubjects))
	subjects, _ := list[string](ctx, s, "/subjects", query) // a failure proves nothing
	for _, subject := range subjects[:min(len(subjects), maxSampledSubjects)] {
		if latest, err := s.version(ctx, subject, Latest); err == nil && canRead(latest.ID) {
			return true
		}
	}
	return false
}
