package nakadi

import (
	"context"
	"encoding/binary"
	"fmt"
	"net/http"
	"regexp"
	"sync"
	"time"

	"github.com/protobridge/protobridge/internal/avro"
	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/monitor"

	lru "github.com/hashicorp/golang-lru/v2"
)

// The readers other than a version.
const (
	asWritten = "writer"
	latest    = "latest"
)

const cachedSchemas = 4096

// versionPattern keeps an event from naming "latest", or another route, as its schema.
var versionPattern = regexp.MustCompile(`^[0-9][0-9A-Za-z.+-]{0,63}$`)

// A published schema is one version of an event type's.
type published struct {
	version string
	schema  *avro.Schema
}

type schemaKey struct{ eventType, version string }

// A reading is how the payloads of one schema version are decoded.
type reading struct {
	writer, reader published
	header         string    // starts a payload in single-object encoding
	err            error     // a fault of every record
	expires        time.Time // zero if it holds for good
	branches       *sync.Map // *avro.Schema to *decode.Schema, compiled on first use
}

// schemas caches readings.
type schemas struct {
	*Source
	cache *lru.Cache[schemaKey, *reading]
}

func newSchemas(s *Source) *schemas {
	cache, _ := lru.New[schemaKey, *reading](cachedSchemas) // fails only for a size below 1
	return &schemas{Source: s, cache: cache}
}

func (s *schemas) reading(ctx context.Context, key schemaKey) (*reading, error) {
	old, _ := s.cache.Get(key)
	if old != nil && (old.expires.IsZero() || time.Now().Before(old.expires)) {
		return old, old.err
	}
	r := &reading{}
	if old != nil {
		*r = *old
	}
	if r.err = s.load(ctx, key, r); r.err != nil && !fault.IsRecord(r.err) {
		return nil, r.err
	}
	if r.expires = (time.Time{}); r.err != nil || s.opts.Reader == latest {
		r.expires = time.Now().Add(s.pace.rememberSchema)
	}
	s.cache.Add(key, r)
	return r, r.err
}

// load fetches what r lacks. Each writer asks for the reader anew, so "latest"
// is never older than the event at hand.
func (s *schemas) load(ctx context.Context, key schemaKey, r *reading) (err error) {
	if !versionPattern.MatchString(key.version) {
		return fault.Record(fault.UnknownSchema, "metadata.version is not a schema version")
	}
	if r.writer.schema == nil {
		if r.writer, err = s.fetch(ctx, key.eventType, key.version); err != nil {
			return err
		}
		r.header = string(binary.LittleEndian.AppendUint64([]byte(marker), r.writer.schema.Fingerprint()))
	}
	reader := r.writer
	if s.opts.Reader != asWritten {
		if reader, err = s.fetch(ctx, key.eventType, s.opts.Reader); err != nil {
			return fmt.Errorf("the schema of PROTOBRIDGE_AVRO_READER: %w", err)
		}
	}
	if reader.version != r.reader.version {
		r.reader, r.branches = reader, &sync.Map{}
	}
	return nil
}

// fetch returns a fault.Record for a schema that is missing or of no use.
func (s *schemas) fetch(ctx context.Context, eventType, version string) (published, error) {
	defer s.monitor.Observe(monitor.Registry, time.Now())
	r := request{path: []string{"event-types", eventType, "schemas", version}, setting: s.opts.setting()}
	reply, err := call[struct{ Type, Schema, Version string }](ctx, s.client, r)
	switch status := statusOf(err); {
	case status == http.StatusNotFound && version == latest:
		return published{}, fault.Record(fault.UnknownSchema, "Nakadi has no event type %s", eventType)
	case status == http.StatusNotFound || status == http.StatusBadRequest || status == http.StatusUnprocessableEntity:
		return published{}, fault.Record(fault.UnknownSchema, "event type %s has no schema version %s", eventType, version)
	case err != nil:
		return published{}, err
	case reply.Type == "" || reply.Version == "":
		return published{}, s.client.foreign(r, "no schema")
	case reply.Type != "avro_schema":
		return published{}, fault.Record(fault.BadSchema, "event type %s is not Avro: its schema %s is a %s", eventType, reply.Version, reply.Type)
	}
	schema, err := avro.Parse(reply.Schema, nil)
	if err != nil {
		return published{}, fmt.Errorf("event type %s: schema %s: %w", eventType, reply.Version, err)
	}
	return published{reply.Version, schema}, nil
}

// compiled returns the decoder of the writer's schema, or of a branch of it.
func (s *schemas) compiled(r *reading, branch *avro.Schema) (*decode.Schema, error) {
	if known, ok := r.branches.Load(branch); ok {
		return known.(*decode.Schema), nil
	}
	plan, err := avro.Compile(branch, r.reader.schema, avro.Options{Timestamps: s.opts.Timestamps, TagTopLevel: s.opts.BareValues})
	if err != nil {
		return nil, err
	}
	known, _ := r.branches.LoadOrStore(branch, &decode.Schema{ID: decode.NoID, Type: plan.Type(), Decoder: plan})
	return known.(*decode.Schema), nil
}
