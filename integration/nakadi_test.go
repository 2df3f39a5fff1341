package integration

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/twmb/avro"

	"github.com/protobridge/protobridge/internal/source/nakadi/nakaditest"
)

const (
	nakadiType   = "shop.sale"
	nakadiSchema = `{"type":"record","name":"shop.Sale","fields":[{"name":"sequence","type":"int"}]}`
)

// A bus is a fake Nakadi with one event type, whose events are numbered from 0.
type bus struct {
	*nakaditest.Server
	rig       *rig
	schema    *avro.Schema
	published int
}

func (r *rig) useNakadi() *bus {
	b := &bus{Server: nakaditest.New(r.t), rig: r}
	b.AddEventType(nakadiType, 3)
	b.schema = b.AddSchema(nakadiType, "1.0.0", nakadiSchema)
	r.set("SOURCE=nakadi", "NAKADI_URL="+b.URL, "NAKADI_EVENT_TYPES="+nakadiType)
	return b
}

func (b *bus) publish(count int, version string) {
	for range count {
		payload, err := b.schema.Encode(map[string]any{"sequence": b.published})
		noError(b.rig.t, err)
		b.Publish(nakaditest.Event{
			Type: nakadiType, Partition: b.published % 3, EID: fmt.Sprintf("ABCDEF00-0000-4000-8000-%012d", b.published),
			OccurredAt: time.Now(), Version: version, Payload: payload,
		})
		b.published++
	}
}

func (b *bus) awaitCommitted() {
	b.rig.t.Helper()
	b.rig.eventually("the commit of all events", func() bool { return b.Committed() == b.published })
}

func (b *bus) audit(in rowStore) (a audit) {
	seen := map[int]bool{}
	for _, row := range in.rows() {
		var sale struct{ Sequence int }
		switch err := json.Unmarshal(row.Value, &sale); {
		case err != nil || sale.Sequence >= b.published:
			a.Garbled++
		case seen[sale.Sequence]:
			a.Duplicates++
		default:
			seen[sale.Sequence] = true
		}
	}
	a.Lost = b.published - len(seen)
	return a
}

func TestNakadiThroughKills(t *testing.T) {
	t.Parallel()
	inEachWarehouse(t, newBareRig, func(r *rig, w warehouse) {
		b := r.useNakadi()

		// The worst moment: the rows are durable, and their cursors not committed.
		const uncommitted = 1500
		b.Fail(nakaditest.Commit, http.StatusServiceUnavailable)
		b.publish(uncommitted, "1.0.0")
		p := r.start()
		p.awaitMetric(uncommitted, "protobridge_records_total")
		p.kill()
		b.Fail(nakaditest.Commit, 0)

		for range 4 {
			b.publish(2000, "1.0.0")
			p = r.start()
			p.awaitMetric(1, "protobridge_rebalances_total")
			time.Sleep(rand.N(500 * time.Millisecond))
			p.kill()
		}
		r.run()

		a := b.audit(w)
		r.t.Logf("%d events: %+v", b.published, a)
		if _, atLeastOnce := w.(*files); atLeastOnce {
			a.Duplicates = 0
		}
		if a != (audit{}) || b.Committed() != b.published || w.deadLetters() > 0 {
			r.t.Errorf("%d committed, %d dead letters", b.Committed(), w.deadLetters())
		}
	})
}

func TestNakadiEventsThatComeAgainAreInTheTypedViewOnce(t *testing.T) {
	t.Parallel()
	inEachDatabase(t, newBareRig, func(r *rig, db database) {
		b := r.useNakadi()
		b.Fail(nakaditest.Commit, http.StatusServiceUnavailable)
		b.publish(100, "1.0.0")
		p := r.start()
		p.awaitMetric(100, "protobridge_records_total")
		p.kill()
		b.Fail(nakaditest.Commit, 0)
		b.publish(1, "9.9.9")
		r.run()

		got := db.query(`SELECT concat(count(*), ' ', sum(sequence), ' ', count(_offset), ' ', count(_metadata), ' ', min(_event_id)) FROM shop_sale__shop_sale`)
		if want := "100 4950 0 100 abcdef00-0000-4000-8000-000000000000"; got[0] != want || db.deadLetters() != 1 {
			r.t.Errorf("got %s and %d dead letters, want %s and 1", got[0], db.deadLetters(), want)
		}
	})
}

func TestNakadiTokenFileIsReadAgain(t *testing.T) {
	t.Parallel()
	r := newBareRig(t)
	b, file := r.useNakadi(), filepath.Join(t.TempDir(), "token")
	first, second := r.secret(), r.secret()
	b.RequireToken(first)
	noError(t, os.WriteFile(file, []byte(first+"\n"), 0o600))
	b.publish(10, "1.0.0")
	p := r.start("NAKADI_TOKEN_FILE=" + file)
	b.awaitCommitted()

	b.RequireToken(second)
	b.publish(10, "1.0.0")
	p.awaitProbe("/readyz", http.StatusServiceUnavailable, "401")
	noError(t, os.WriteFile(file, []byte(second+"\n"), 0o600))
	b.awaitCommitted()
	p.awaitProbe("/readyz", http.StatusOK)
	p.stop()
	if a := b.audit(p); a != (audit{}) {
		t.Errorf("%+v", a)
	}

	wantContains(t, r.command(nil, "NAKADI_TOKEN="+first).wantExit(2).stderr(), "PROTOBRIDGE_NAKADI_TOKEN", "401")
}

func TestNakadiRedrive(t *testing.T) {
	t.Parallel()
	inEachWarehouse(t, newBareRig, func(r *rig, w warehouse) {
		b := r.useNakadi()
		b.publish(3, "1.0.0")
		b.publish(2, "1.1.0")
		r.run()
		if a := b.audit(w); a.Lost != 2 || w.deadLetters() != 2 {
			r.t.Fatalf("before the schema exists: %+v, %d dead letters", a, w.deadLetters())
		}
		b.AddSchema(nakadiType, "1.1.0", nakadiSchema)
		r.command([]string{"redrive"}).wantExit(0)
		if a := b.audit(w); a != (audit{}) {
			r.t.Errorf("after the redrive: %+v", a)
		}
	})
}

func TestNakadiCheck(t *testing.T) {
	t.Parallel()
	r := newBareRig(t)
	b := r.useNakadi()
	check := func(status int, settings ...string) string {
		p := r.command([]string{"check"}, settings...).wantExit(status)
		return p.stdout() + p.stderr()
	}
	wantContains(t, check(0), nakadiType, "schema 1.0.0")
	if b.Subscriptions() > 0 || b.Requests(nakaditest.Stream) > 0 {
		t.Error("the check made a subscription or opened a stream")
	}

	r.run()
	b.publish(7, "1.0.0")
	wantContains(t, check(0), "lag 7")

	b.AddEventType("shop.legacy", 1)
	b.AddJSONSchema("shop.legacy", "1.0.0")
	both := "NAKADI_EVENT_TYPES=shop.legacy," + nakadiType
	wantContains(t, check(1, both), "PROTOBRIDGE_NAKADI_EVENT_TYPES", "shop.legacy is not Avro", "schema 1.0.0")
	wantContains(t, r.command(nil, both).wantExit(2).stderr(), "shop.legacy is not Avro")
}
