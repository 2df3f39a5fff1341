// Package resolve finds the decoder of a Kafka record: it reads the framing,
// fetches the schema and its references from the registry, compiles them and
// keeps the result.
package resolve

import (
	"cmp"
	"context"
	"log/slog"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/dynamic"
	"github.com/protobridge/protobridge/internal/monitor"
	"github.com/protobridge/protobridge/internal/registry"
	"github.com/protobridge/protobridge/internal/resolve/protofile"
	"github.com/protobridge/protobridge/internal/source"
)

// Options are the settings of decoding. The zero value of each is its default.
type Options struct {
	// Protobuf also holds the timestamp mode of the other formats.
	Protobuf dynamic.Options
	// IndexMapEntries is "", "count" or "skip".
	IndexMapEntries string
	// KeyFormat is "auto", "registry" or "bytes".
	KeyFormat string
	// KeySubject and ValueSubject are templates over {topic} and {record}.
	KeySubject, ValueSubject string
	// AvroReader is "writer", "latest" or a version number.
	AvroReader   string
	JSONValidate bool
	// BareValues says that rows have no type, so a top-level Avro union needs its tags.
	BareValues bool
	// CacheSize is the memory for compiled schemas. Their texts take up to half as much again.
	CacheSize int
	Monitor   *monitor.Monitor
}

// defaultCacheSize holds about 1,100 schemas of 30 fields.
const defaultCacheSize = 48 << 20

// How long answers that can change are remembered.
const (
	absentLife = 30 * time.Second
	latestLife = time.Minute
	// referenceLife is short because a version that is deleted for good can be
	// registered again. It only has to span the schemas that arrive together.
	referenceLife = 10 * time.Second
)

// A Resolver implements decode.Resolver over a schema registry.
type Resolver struct {
	opts    Options
	entries protofile.MapEntries
	keys    keyFormat
	client  *registry.Client
	log     *slog.Logger
	now     clock
	// A compiler takes about 70 times the memory of its text. So large schemas
	// have one slot, and the others, which never wait for them, one per core.
	compiling, compilingLarge chan struct{}

	schemas *cache[schemaID, *schema]
	// texts outlast what was compiled from them, so that a schema that found
	// no room comes back without a request.
	texts      *cache[schemaID, *sources]
	references *cache[version, fetched]
	aliases    *cache[string, string]

	keySubjects  *subjects
	readers      *subjects // nil where Avro is read as written
	anySubjects  []*subjects
	valueSubject string // its template

	topics     sync.Map // of *topicState, by source.Topic
	topicCount atomic.Uint64

	verifyTimeout time.Duration
	verifyWaits   *rate.Limiter
	// changedAt is the moment at which an id was last found to name another schema.
	changedAt, waitsSuspendedUntil atomic.Int64
}

// New returns a Resolver. The options must be valid.
func New(client *registry.Client, opts Options) *Resolver {
	start := time.Now()
	return newResolver(client, opts, func() moment { return time.Since(start) })
}

func newResolver(client *registry.Client, opts Options, now clock) *Resolver {
	r := &Resolver{
		opts: opts, entries: protofile.MapEntries(opts.IndexMapEntries), keys: keyFormats[opts.KeyFormat],
		client: client, log: opts.Monitor.Log, now: now,
		compiling: make(chan struct{}, runtime.GOMAXPROCS(0)), compilingLarge: make(chan struct{}, 1),
		valueSubject:  cmp.Or(opts.ValueSubject, "{topic}-value"),
		verifyTimeout: maxVerifyWait, verifyWaits: rate.NewLimiter(verifyWaitRate, verifyWaitBurst),
	}
	r.schemas, r.texts = newCache(now, r.loadSchema), newCache(now, r.loadSources)
	r.schemas.room = cmp.Or(opts.CacheSize, defaultCacheSize)
	r.texts.room = r.schemas.room / 2
	r.references = newCache(now, r.loadReference)
	r.aliases = newCache(now, r.loadAliasChain)
	r.keySubjects = newSubjects(now, cmp.Or(opts.KeySubject, "{topic}-key"), r.findKeySubject)

	if number, err := strconv.Atoi(strings.Replace(opts.AvroReader, "latest", strconv.Itoa(registry.Latest), 1)); err == nil {
		r.readers = newSubjects(now, r.valueSubject, func(ctx context.Context, subject string) (found, keep, error) {
			return r.findReader(ctx, version{subject, number})
		})
	}
	for _, template := range anyTemplates(r.valueSubject) {
		r.anySubjects = append(r.anySubjects, newSubjects(now, template, func(ctx context.Context, subject string) (found, keep, error) {
			return r.findAnySubject(ctx, template, subject)
		}))
	}
	return r
}

// Lookup implements decode.Resolver.
func (r *Resolver) Lookup(topic source.Topic) decode.Lookup {
	return &lookup{Resolver: r, topic: r.getTopicState(topic), started: r.now()}
}
