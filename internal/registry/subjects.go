package registry

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/protobridge/protobridge/internal/fault"
)

// Latest, as a version, is the newest one of a subject.
const Latest = -1

// addressable is false for a name whose URL would get an error that looks like
// an outage. A record can choose the name, through an Any.
func addressable(subject string) bool { return subject != "" && len(subject) <= 1000 }

// segment escapes a name as one segment of a path.
func segment(name string) string {
	if strings.Trim(name, ".") == "" {
		return strings.ReplaceAll(name, ".", "%2E")
	}
	return url.PathEscape(name)
}

// version finds soft-deleted versions too, but the latest one among them only
// if the subject has no other.
func (s *server) version(ctx context.Context, subject string, version int) (schemaReply, error) {
	if !addressable(subject) {
		return schemaReply{}, ErrAbsent
	}
	path := versionsPath(subject) + "/"
	if version != Latest {
		return s.schema(ctx, path+strconv.Itoa(version), withDeleted())
	}
	reply, err := s.schema(ctx, path+"latest", nil)
	if errors.Is(err, ErrAbsent) {
		return s.schema(ctx, path+"latest", withDeleted())
	}
	return reply, err
}

func versionsPath(subject string) string { return "/subjects/" + segment(subject) + "/versions" }

func withDeleted() url.Values { return url.Values{"deleted": {"true"}} }

// Exists returns nil for a subject that has a version, even a soft-deleted
// one, and ErrAbsent for any other.
func (c *Client) Exists(ctx context.Context, subject string) error {
	if !addressable(subject) {
		return ErrAbsent
	}
	return c.ask(ctx, func(s *server) error {
		versions, err := list[int](ctx, s, versionsPath(qualify(c.context, subject)), withDeleted())
		if err == nil && len(versions) == 0 {
			return ErrAbsent
		}
		return err
	})
}

// IDOf returns the id of a version of a subject in the client's context. The
// subject may be an alias, or soft-deleted.
func (c *Client) IDOf(ctx context.Context, subject string, version int) (int32, error) {
	var reply schemaReply
	err := c.ask(ctx, func(s *server) (err error) {
		reply, err = s.version(ctx, qualify(c.context, subject), version)
		return err
	})
	if err != nil {
		return 0, err
	}
	c.visible.Store(true)
	// The registry searches other contexts too, where ids mean other schemas.
	if found := contextOf(qualify(c.context, reply.Subject)); found != c.context {
		return 0, fmt.Errorf("%w, except as %s, which is outside PROTOBRIDGE_REGISTRY_CONTEXT", ErrAbsent, reply.Subject)
	}
	return reply.ID, nil
}

// ListSubjects returns the subjects that have a version with an id, soft-deleted
// ones too, without the client's context. If the registry does not list them,
// the error is errors.ErrUnsupported.
func (c *Client) ListSubjects(ctx context.Context, id int32) ([]string, error) {
	query := c.buildIDQuery()
	query.Set("deleted", "true")
	versions, err := askOptional(ctx, c, func(s *server) ([]struct{ Subject string }, error) {
		return list[struct{ Subject string }](ctx, s, "/schemas/ids/"+strconv.Itoa(int(id))+"/versions", query)
	})
	var subjects []string
	for _, version := range versions {
		subjects = append(subjects, strings.TrimPrefix(version.Subject, c.context))
	}
	slices.Sort(subjects)
	return slices.Compact(subjects), err
}

// ResolveAlias returns the subject that an alias stands for, without the
// client's context. It returns any other subject as it is.
func (c *Client) ResolveAlias(ctx context.Context, subject string) (string, error) {
	reply, err := askOptional(ctx, c, func(s *server) (schemaReply, error) { return s.version(ctx, qualify(c.context, subject), Latest) })
	if errors.Is(err, errors.ErrUnsupported) {
		return subject, nil
	}
	return strings.TrimPrefix(reply.Subject, c.context), err
}

// askOptional asks for what decoding does not need. A 403, a 404 or any other
// rejection is errors.ErrUnsupported.
func askOptional[T any](ctx context.Context, c *Client, question func(*server) (T, error)) (reply T, err error) {
	err = c.ask(ctx, func(s *server) (err error) {
		reply, err = question(s)
		return err
	})
	if fault.IsRecord(err) || errors.Is(err, ErrForbidden) || errors.Is(err, errForeign) {
		err = errors.ErrUnsupported
	}
	return reply, err
}

// AliasChain explains an absent subject that is an alias of an alias. It
// returns "" for any other, and if the registry will not say.
func (c *Client) AliasChain(ctx context.Context, subject string) string {
	s := c.servers[c.current.Load()]
	chain := []string{qualify(c.context, subject)}
	for range 2 {
		config, err := get[struct{ Alias string }](ctx, s, "/config/"+segment(chain[len(chain)-1]), nil)
		if err != nil || config.Alias == "" {
			return ""
		}
		chain = append(chain, qualify(c.context, config.Alias))
	}
	return fmt.Sprintf("it is an alias of an alias (%s), and the registry follows only one", strings.Join(chain, " -> "))
}
