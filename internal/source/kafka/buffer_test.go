package kafka

import (
	"testing"
	"time"
)

func TestAStuckTopicLeavesRoomForOthersWithinABound(t *testing.T) {
	now := time.Now()
	stuck, other := &partition{positioned: true, verified: true, place: place{topic: "stuck"}, stopAt: never}, &partition{positioned: true, verified: true, place: place{topic: "other"}, stopAt: never}
	b := newBuffer(100)
	f := &fetcher{session: &session{Source: &Source{}, buffer: b}, own: []*partition{stuck, other}}
	expect := func(when string, want ...*partition) {
		t.Helper()
		wants := f.plan(now).wants
		if len(wants) != len(want) || len(want) > 0 && wants[0].partition != want[0] {
			t.Errorf("%s: fetches %v, want %v", when, wants, want)
		}
	}
	b.hold("stuck", 120, now)
	expect("full and moving")
	now = now.Add(stuckAfter)
	expect("full and stuck", other)
	b.hold("other", 100, now)
	expect("the other has had its share")
	b.release("other", 100, now)
	expect("the other has moved on", other)

	b.hold("third", 180, now)
	now = now.Add(stuckAfter)
	expect("all stuck, as behind a stalled sink")
	b.release("third", 180, now)
	b.release("stuck", 120, now)
	expect("empty", stuck, other)
}
