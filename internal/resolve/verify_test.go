package resolve

import (
	"net/http"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/time/rate"

	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/registry"
	"github.com/protobridge/protobridge/internal/registry/registrytest"
	"github.com/protobridge/protobridge/internal/source"
)

// buildSchema returns a schema whose field 1 has the given name.
func buildSchema(id int, fieldName string) registrytest.Schema {
	return proto3(id, "s", "message M { int32 "+fieldName+" = 1; }")
}

func buildValue(id int) []byte { return framed(id, "\x00\x08\x07") }

// waitForComparisons returns once no background comparison is under way.
func (r *rig) waitForComparisons() {
	for s := range r.schemas.values() {
		if v := s.verification; v != nil {
			v.mu.Lock()
			running := v.running
			v.mu.Unlock()
			if running != nil {
				<-running.done
			}
		}
	}
}

func (r *rig) countErrors() int {
	r.logged.Lock()
	defer r.logged.Unlock()
	return strings.Count(r.logged.String(), "level=ERROR")
}

func TestReplacedSchemaIsNoticedAtFirstUseByTopic(t *testing.T) {
	for name, next := range map[string]source.Topic{"another topic": {Name: "other"}, "re-created topic": {Name: topic, ID: "new"}} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, Options{}, buildSchema(1, "old"), buildSchema(2, "old"))
			r.want(buildValue(1), `{"old":7}`)
			r.want(buildValue(2), `{"old":7}`)
			r.registry.Replace(buildSchema(1, "new"), buildSchema(2, "new"))

			var partitions sync.WaitGroup
			for range 200 {
				partitions.Go(func() {
					payload, err := r.Lookup(next).Value(t.Context(), &source.Record{Value: buildValue(1)})
					if err != nil || payload.Schema.Type.Fields[0].Key != "new" {
						t.Errorf("got %+v, %v", payload.Schema, err)
					}
				})
			}
			partitions.Wait()
			if got := r.countErrors(); got != 1 {
				t.Errorf("%d errors were logged, want 1", got)
			}
			// One changed id makes all others suspect, on every topic.
			r.want(buildValue(1), `{"new":7}`)
			r.want(buildValue(2), `{"new":7}`)
		})
	}
}

func TestReplacedSchemaIsNoticedWithinMaxAge(t *testing.T) {
	wrapper := proto3(1, "a", `import "part.proto"; message A { M m = 1; }`)
	wrapper.References = []registry.Reference{{Name: "part.proto", Subject: "s", Version: 1}}
	anyHolder, oldAny, newAny := proto3(1, "a", envelope), proto3(2, "B", "message B { int32 old = 1; }"), proto3(2, "B", "message B { int32 new = 1; }")
	type schemas = []registrytest.Schema
	for name, c := range map[string]struct {
		opts          Options
		before, after schemas
		value         []byte
		want          string
	}{
		"schema":     {Options{}, schemas{buildSchema(1, "old")}, schemas{buildSchema(1, "new")}, buildValue(1), `{"new":7}`},
		"format":     {Options{}, schemas{buildSchema(1, "old")}, schemas{avroRecord(1, 1, "a", "b", "c")}, buildValue(1), `{"a":0,"b":4,"c":-4}`},
		"bad schema": {Options{}, schemas{proto3(1, "a", "message")}, schemas{buildSchema(1, "new")}, buildValue(1), `{"new":7}`},
		"reference": {
			Options{}, schemas{wrapper, buildSchema(2, "old")}, schemas{wrapper, buildSchema(2, "new")},
			framed(1, "\x00\x0a\x02\x08\x07"), `{"m":{"new":7}}`,
		},
		"type in an Any": {Options{}, schemas{anyHolder, oldAny}, schemas{anyHolder, newAny}, holdingB, `{"body":{"@type":"/B","new":1}}`},
		"Avro reader": {
			Options{AvroReader: "2"}, schemas{avroRecord(1, 1, "a"), avroRecord(2, 2, "a", "old")}, schemas{avroRecord(1, 1, "a"), avroRecord(2, 2, "a", "new")},
			framed(1, "\x02"), `{"a":1,"new":0}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, c.opts, c.before...)
			if got, _ := r.convert(topic, c.value); got == c.want {
				t.Fatalf("got %s before the wipe", got)
			}
			r.registry.Replace(c.after...)
			r.skip(maxAge)
			r.want(c.value, c.want)
			if got := r.countErrors(); got != 1 {
				t.Errorf("%d errors were logged, want 1", got)
			}
		})
	}
}

func TestSchemaInUseIsVerifiedInTheBackground(t *testing.T) {
	r := newRig(t, Options{}, buildSchema(1, "old"))
	r.want(buildValue(1), `{"old":7}`)
	r.skip(refreshAge)
	r.want(buildValue(1), `{"old":7}`)
	r.waitForComparisons()
	r.skip(refreshAge / 2)
	must(r.Lookup(source.Topic{Name: topic}).Value(decode.WithoutWaiting(t.Context()), &source.Record{Value: buildValue(1)}))
	if got := r.requests("/schemas/ids/1"); got != 2 || r.countErrors() != 0 {
		t.Fatalf("%d requests for an unchanged schema, want 2, and the log %s", got, r.logged.String())
	}

	release := make(chan struct{})
	r.registry.Replace(buildSchema(1, "new"))
	r.registry.Intercept(func(http.ResponseWriter, *http.Request) bool { <-release; return false })
	r.skip(refreshAge / 2)
	r.want(buildValue(1), `{"old":7}`)
	close(release)
	r.waitForComparisons()
	r.want(buildValue(1), `{"new":7}`)
}

func TestFailedVerificationKeepsTheCachedSchemaAndIsRepeated(t *testing.T) {
	for _, code := range []int{40403, 404, 403, 401, 429, 503} {
		r := newRig(t, Options{}, buildSchema(1, "old"))
		r.want(buildValue(1), `{"old":7}`)
		r.registry.Intercept(registrytest.Refusing("/", code))
		r.skip(maxAge)
		for _, name := range []string{topic, topic, "other", "other"} {
			if got, err := r.convert(name, buildValue(1)); got != `{"old":7}` {
				t.Fatalf("status %d, topic %s: got %s, %v", code, name, got, err)
			}
		}
		// A first use repeats a request after "not found" or a 403.
		if got := r.requests("/schemas/ids/1"); got != 3 && code != 40403 && code != 403 {
			t.Errorf("status %d: %d requests, want the first and one for each topic", code, got)
		}
		r.registry.Replace(buildSchema(1, "new"))
		r.registry.Intercept(nil)
		r.skip(retryMaxAge)
		r.want(buildValue(1), `{"new":7}`)
	}
}

func TestSilentRegistryDelaysOneRecordOnly(t *testing.T) {
	r := newRig(t, Options{}, buildSchema(1, "old"), buildSchema(2, "old"))
	r.want(buildValue(1), `{"old":7}`)
	r.want(buildValue(2), `{"old":7}`)
	release := make(chan struct{})
	defer close(release)
	r.registry.Intercept(func(http.ResponseWriter, *http.Request) bool { <-release; return false })
	r.skip(maxAge)
	r.verifyTimeout = time.Millisecond
	r.want(buildValue(1), `{"old":7}`)
	if moment(r.waitsSuspendedUntil.Load()) <= r.now() {
		t.Fatal("waits are not suspended after a timeout")
	}
	r.want(buildValue(2), `{"old":7}`)
	for id := range 2 {
		must(r.Lookup(source.Topic{Name: topic}).Value(decode.WithoutWaiting(t.Context()), &source.Record{Value: buildValue(id + 1)}))
	}
}

func TestVerificationPastTheWaitLimitRunsInTheBackground(t *testing.T) {
	r := newRig(t, Options{}, buildSchema(1, "old"))
	r.want(buildValue(1), `{"old":7}`)
	r.verifyWaits = rate.NewLimiter(0, 0)
	r.registry.Replace(buildSchema(1, "new"))
	r.skip(maxAge)
	r.want(buildValue(1), `{"old":7}`)
	r.waitForComparisons()
	r.want(buildValue(1), `{"new":7}`)
}

func TestReplacedSchemaIsNotUsedInALaterOutage(t *testing.T) {
	r := newRig(t, Options{}, buildSchema(1, "old"))
	r.want(buildValue(1), `{"old":7}`)
	dangling := buildSchema(1, "new")
	dangling.References = []registry.Reference{{Name: "part.proto", Subject: "part", Version: 1}}
	r.registry.Replace(dangling)
	r.registry.Intercept(registrytest.Refusing("/subjects", 503))
	r.skip(maxAge)
	r.wantOutage(buildValue(1))
	r.wantOutage(buildValue(1))
}

func TestDueVerificationLeavesTheConversionSlot(t *testing.T) {
	r := newRig(t, Options{}, buildSchema(1, "old"))
	r.want(buildValue(1), `{"old":7}`)
	r.skip(refreshAge)
	_, err := r.Lookup(source.Topic{Name: topic}).Value(decode.WithoutWaiting(t.Context()), &source.Record{Value: buildValue(1)})
	if !fault.IsOutage(err) || r.requests("/schemas/ids/1") != 1 {
		t.Errorf("got %v after %v", err, r.registry.Requests())
	}
}

func TestVerifiedAndReplacedSchemasAllocateNothing(t *testing.T) {
	r := newRig(t, Options{}, buildSchema(1, "old"), buildSchema(2, "old"))
	records := []source.Record{{Value: buildValue(1)}, {Value: buildValue(2)}}
	for range 2 {
		for _, record := range records {
			must(r.convert(topic, record.Value))
		}
		r.registry.Replace(buildSchema(1, "old"), buildSchema(2, "new"))
		r.skip(maxAge)
	}
	for _, record := range records {
		must(r.convert(topic, record.Value))
	}
	// Under this context the slow path, which alone takes a lock, is an error.
	ctx, lookup := decode.WithoutWaiting(t.Context()), r.Lookup(source.Topic{Name: topic})
	if count := testing.AllocsPerRun(1000, func() {
		must(lookup.Value(ctx, &records[0]))
		must(lookup.Value(ctx, &records[1]))
	}); count != 0 {
		t.Errorf("%v allocations for two records", count)
	}
}

func delayReplies(http.ResponseWriter, *http.Request) bool {
	time.Sleep(50 * time.Millisecond)
	return false
}

func TestFirstUseAndKnownWipeWaitForSlowRegistry(t *testing.T) {
	for name, prepare := range map[string]func(*rig){
		"past verifyTimeout":  func(*rig) {},
		"waits suspended":     func(r *rig) { r.suspendWaits() },
		"past the wait limit": func(r *rig) { r.verifyWaits = rate.NewLimiter(0, 0) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, Options{}, buildSchema(1, "old"), buildSchema(2, "old"))
			r.want(buildValue(1), `{"old":7}`)
			r.want(buildValue(2), `{"old":7}`)
			r.verifyTimeout = time.Millisecond
			prepare(r)
			r.registry.Replace(buildSchema(1, "new"), buildSchema(2, "new"))
			r.registry.Intercept(delayReplies)
			if got, err := r.convert("other", buildValue(1)); got != `{"new":7}` {
				t.Fatalf("got %s, %v", got, err)
			}
			r.want(buildValue(2), `{"new":7}`)
		})
	}
}

func TestFirstUseRetriesLaggingReplica(t *testing.T) {
	r := newRig(t, Options{}, buildSchema(1, "old"))
	r.want(buildValue(1), `{"old":7}`)
	r.registry.Replace(buildSchema(1, "new"))
	var isReplicated atomic.Bool
	r.registry.Intercept(func(w http.ResponseWriter, request *http.Request) bool {
		return !isReplicated.Swap(true) && registrytest.Refusing("/", 40403)(w, request)
	})
	if got, err := r.convert("other", buildValue(1)); got != `{"new":7}` {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestPendingFirstUseDoesNotBlockOtherTopics(t *testing.T) {
	r := newRig(t, Options{}, buildSchema(1, "old"))
	r.want(buildValue(1), `{"old":7}`)
	requested, release := make(chan struct{}), make(chan struct{})
	r.registry.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
		close(requested)
		<-release
		registrytest.Refuse(w, 503)
		return true
	})
	var firstUse sync.WaitGroup
	defer firstUse.Wait()
	defer close(release)
	firstUse.Go(func() {
		if got, err := r.convert("other", buildValue(1)); got != `{"old":7}` {
			t.Errorf("after the failure: got %s, %v", got, err)
		}
	})
	<-requested
	r.verifyTimeout = time.Millisecond
	r.want(buildValue(1), `{"old":7}`)
	r.skip(maxAge)
	r.want(buildValue(1), `{"old":7}`)
}

func TestReplacementLogNamesTopicsAndLastConfirmation(t *testing.T) {
	r := newRig(t, Options{}, buildSchema(1, "old"), buildSchema(2, "old"))
	must(r.convert("b", buildValue(1)))
	must(r.convert("unaffected", buildValue(2)))
	r.skip(time.Hour)
	must(r.convert("a", buildValue(1)))
	r.registry.Intercept(registrytest.Refusing("/", 503))
	r.skip(time.Hour)
	must(r.convert("a", buildValue(1)))
	r.registry.Intercept(nil)
	r.registry.Replace(buildSchema(1, "new"))
	must(r.convert("new", buildValue(1)))

	match := regexp.MustCompile(`level=ERROR .* schema=1 last_confirmed=(\S+) topics=a,b\n`).FindStringSubmatch(r.logged.String())
	if match == nil {
		t.Fatalf("got the log %s", r.logged.String())
	}
	if age := time.Since(must(time.Parse(time.RFC3339, match[1]))); age < time.Hour || age > time.Hour+time.Minute {
		t.Errorf("last_confirmed is %s old, expected 1h", age)
	}
}
