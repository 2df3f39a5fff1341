package registry

import (
	"context"
	"errors"
	"net/url"
	"slices"
	"strconv"

	"github.com/protobridge/protobridge/internal/decode"
)

// Format is the language of a schema.
type Format string

// The formats that every registry knows.
const (
	Avro     Format = "AVRO"
	JSON     Format = "JSON"
	Protobuf Format = "PROTOBUF"
)

// A Schema is a schema as it was registered.
type Schema struct {
	Format     Format
	Text       string
	References []Reference
	// EncryptsPayload and EncryptsFields tell what the schema's rules make producers do.
	EncryptsPayload, EncryptsFields bool
}

// A Reference is a schema that another one imports.
type Reference struct {
	Name    string `json:"name"`
	Subject string `json:"subject"` // with its context, unless that is the default
	Version int    `json:"version"`
}

// schemaReply stands in for sr.Schema, which drops encoding rules.
type schemaReply struct {
	ID         int32       `json:"id"`
	Subject    string      `json:"subject"`
	Format     Format      `json:"schemaType"`
	Text       *string     `json:"schema"`
	References []Reference `json:"references"`
	Rules      struct {
		Domain   []rule `json:"domainRules"`
		Encoding []rule `json:"encodingRules"`
	} `json:"ruleSet"`
}

type rule struct {
	Type     string `json:"type"`
	Disabled bool   `json:"disabled"`
}

func (s *server) schema(ctx context.Context, path string, query url.Values) (schemaReply, error) {
	reply, err := get[schemaReply](ctx, s, path, query)
	switch {
	case err != nil:
	case reply.Text == nil:
		err = s.describe(ctx, path, errForeign)
	case len(*reply.Text) > decode.MaxSchema:
		err = decode.ErrSchemaSize
	}
	return reply, err
}

// accept turns a reply into a Schema, whose references inherit its context.
func (c *Client) accept(reply schemaReply, context string) *Schema {
	c.visible.Store(true)
	rules := slices.Concat(reply.Rules.Domain, reply.Rules.Encoding)
	schema := &Schema{
		Format: reply.Format, Text: *reply.Text, References: slices.Clone(reply.References),
		EncryptsPayload: slices.Contains(rules, rule{Type: "ENCRYPT_PAYLOAD"}),
		EncryptsFields:  slices.Contains(rules, rule{Type: "ENCRYPT"}),
	}
	if schema.Format == "" {
		schema.Format = Avro
	}
	for i, ref := range schema.References {
		schema.References[i].Subject = qualify(context, ref.Subject)
	}
	return schema
}

// ByID returns a schema of the client's context, even a soft-deleted one.
func (c *Client) ByID(ctx context.Context, id int32) (*Schema, error) {
	var reply schemaReply
	err := c.askForSchema(ctx, strconv.Itoa(int(id)), func(s *server) (err error) {
		reply, err = c.fetchByID(ctx, s, id)
		return err
	})
	if err != nil {
		return nil, err
	}
	return c.accept(reply, c.context), nil
}

func (c *Client) fetchByID(ctx context.Context, s *server, id int32) (schemaReply, error) {
	reply, err := s.schema(ctx, "/schemas/ids/"+strconv.Itoa(int(id)), c.buildIDQuery())
	if err == nil {
		c.lastServedID.Store(&id)
		c.visible.Store(true)
	}
	return reply, err
}

// buildIDQuery returns the parameters that put an id in the client's context.
func (c *Client) buildIDQuery() url.Values {
	if c.context == "" {
		return url.Values{}
	}
	return url.Values{"subject": {c.context}}
}

// ByGUID returns the schema with a GUID, which is the same in every context,
// though its references are not. The result has one Schema for each context that
// holds it, or for the client's alone if that is among them.
func (c *Client) ByGUID(ctx context.Context, guid string) ([]*Schema, error) {
	var reply schemaReply
	var contexts []string
	err := c.askForSchema(ctx, guid, func(s *server) (err error) {
		reply, err = s.schema(ctx, "/schemas/guids/"+segment(guid), nil)
		if err == nil {
			contexts, err = c.findContexts(ctx, s, guid, reply)
		} else if errors.Is(err, errNoRoute) {
			// Many registries have no GUIDs. There, a stray value that starts
			// with the byte 1 must not pass for an outage.
			if err = s.probe(ctx); err == nil {
				err = ErrAbsent
			}
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	schemas := make([]*Schema, len(contexts))
	for i, context := range contexts {
		schemas[i] = c.accept(reply, context)
	}
	return schemas, nil
}

// findContexts returns at least one context in which to resolve a GUID's references.
func (c *Client) findContexts(ctx context.Context, s *server, guid string, reply schemaReply) ([]string, error) {
	if !slices.ContainsFunc(reply.References, func(ref Reference) bool { return !isQualified(ref.Subject) }) {
		return []string{c.context}, nil
	}
	ids, err := list[struct{ Context string }](ctx, s, "/schemas/guids/"+segment(guid)+"/ids", nil)
	if err != nil && !errors.Is(err, errNoRoute) && !errors.Is(err, ErrAbsent) {
		return nil, err
	}
	var contexts []string
	for _, id := range ids {
		switch context, err := parseContext(id.Context); {
		case err != nil:
			return nil, s.describe(ctx, "/schemas/guids/"+segment(guid)+"/ids", errForeign)
		case context == c.context:
			return []string{context}, nil
		case !slices.Contains(contexts, context):
			contexts = append(contexts, context)
		}
	}
	if contexts == nil {
		contexts = []string{contextOf(qualify(c.context, reply.Subject))}
	}
	return contexts, nil
}

// askForSchema asks for the id or GUID called name, which a record has given.
func (c *Client) askForSchema(ctx context.Context, name string, fetch func(*server) error) error {
	err := c.insist(ctx, func(s *server) error {
		return c.classifyForbidden(ctx, s, func() error { return fetch(s) })
	})
	if errors.Is(err, ErrAbsent) && !c.visible.Load() {
		return c.confirmAbsent(ctx, name)
	}
	return err
}

// Referenced returns the schema at a Reference's subject and version, even a soft-deleted one.
func (c *Client) Referenced(ctx context.Context, subject string, version int) (*Schema, error) {
	var reply schemaReply
	err := c.insist(ctx, func(s *server) error {
		return c.classifyForbidden(ctx, s, func() (err error) {
			reply, err = s.version(ctx, subject, version)
			return err
		})
	})
	if err != nil {
		return nil, err
	}
	// The reply names another context where an alias or a search led there.
	return c.accept(reply, contextOf(qualify(contextOf(subject), reply.Subject))), nil
}
