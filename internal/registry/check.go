package registry

import (
	"context"
	"errors"
	"net/url"

	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/fault"
)

// Check is the probe at start. It returns nil, a fault.Outage or a fault.Setup.
func (c *Client) Check(ctx context.Context) error {
	return c.ask(ctx, func(s *server) error { return s.probe(ctx) })
}

// probe returns nil if the server gives any one of three answers as a registry
// would, since credentials may carry the right to only some of them.
func (s *server) probe(ctx context.Context) error {
	questions := [...]func() error{
		func() error { _, err := list[string](ctx, s, "/subjects", url.Values{"limit": {"1"}}); return err },
		func() error { _, err := s.schema(ctx, "/schemas/ids/1", nil); return err },
		func() error { _, err := list[string](ctx, s, "/schemas/types", nil); return err },
	}
	var failure error
	for _, question := range questions {
		switch err := question(); {
		case answered(err):
			return nil
		case !errors.Is(err, ErrDenied) && !errors.Is(err, errForeign):
			return err
		case !errors.Is(failure, ErrDenied):
			failure = err
		}
	}
	return failure
}

// buildSubjectsQuery returns the parameters that list all subjects of the client's context.
func (c *Client) buildSubjectsQuery() url.Values {
	query := withDeleted()
	if c.context != "" {
		query.Set("subjectPrefix", c.context)
	}
	return query
}

// confirmAbsent decides what an unknown id means while no schema has been seen. Some
// registries answer 404 for a denied right, and then every record would become a dead letter.
func (c *Client) confirmAbsent(ctx context.Context, name string) error {
	var subjects []string
	err := c.ask(ctx, func(s *server) (err error) {
		subjects, err = list[string](ctx, s, "/subjects", c.buildSubjectsQuery())
		return err
	})
	if len(subjects) > 0 || errors.Is(err, decode.ErrSchemaSize) {
		c.visible.Store(true)
	}
	const problem = "the registry does not know schema %s and shows no subject at all"
	switch {
	case c.visible.Load():
		return ErrAbsent
	case errors.Is(err, ErrDenied):
		return fault.Setup("REGISTRY_USERNAME", problem+"; check that these credentials may read schemas", name)
	case !answered(err):
		return err
	case c.context != "":
		return fault.Setup("REGISTRY_CONTEXT", problem+" in %s; check the name, PROTOBRIDGE_REGISTRY_URL and the rights of the credentials", name, c.context)
	}
	return fault.Setup("REGISTRY_URL", problem+"; check that the producers use this registry, and that PROTOBRIDGE_REGISTRY_USERNAME may read it", name)
}
