package kafka

import (
	"math"
	"time"
)

// stuckAfter is how long a topic may hold fetched records without getting
// through any, as behind a flood of unknown schema ids, before others get room beside it.
const stuckAfter = time.Second

// A buffer counts the bytes that have been fetched and not yet converted.
type buffer struct {
	size, held int
	topics     map[string]share // those that hold any
}

type share struct {
	held  int
	moved time.Time
}

func newBuffer(size int) *buffer { return &buffer{size: size, topics: map[string]share{}} }

func (b *buffer) hold(topic string, bytes int, now time.Time) {
	s, ok := b.topics[topic]
	if !ok {
		s.moved = now
	}
	b.held += bytes
	b.topics[topic] = share{held: s.held + bytes, moved: s.moved}
}

func (b *buffer) release(topic string, bytes int, now time.Time) {
	b.held -= bytes
	if left := b.topics[topic].held - bytes; left > 0 {
		b.topics[topic] = share{held: left, moved: now}
	} else {
		delete(b.topics, topic)
	}
}

// hasRoom reports whether any topic may be fetched. Stuck topics do not count,
// up to twice the buffer's size again.
func (b *buffer) hasRoom(now time.Time) bool {
	if b.held < b.size {
		return true
	}
	moving := 0
	for topic, s := range b.topics {
		if !b.shutsOut(topic, now) {
			moving += s.held
		}
	}
	return moving < b.size && b.held < 3*b.size
}

// shutsOut reports whether the topic is stuck in a full buffer.
func (b *buffer) shutsOut(topic string, now time.Time) bool {
	if b.held < b.size {
		return false
	}
	s, ok := b.topics[topic]
	return ok && now.Sub(s.moved) >= stuckAfter
}

// overflowShare is the most that one topic should take while stuck topics fill
// the buffer. It is a small part of what is left, as that topic may get stuck too.
func (b *buffer) overflowShare() int {
	if b.held < b.size {
		return math.MaxInt
	}
	return (3*b.size - b.held) / 32
}

func (b *buffer) exceedsShare(topic string) bool {
	return b.held >= b.size && b.topics[topic].held > b.overflowShare()
}
