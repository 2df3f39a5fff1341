package pipeline

import (
	"context"
	"time"
)

// A topicState is what earlier writes have shown of a topic. It outlasts Drain. Pipeline.mu guards it.
type topicState struct {
	healthy bool // its last flush succeeded
	limit   batchLimit
}

// getTopicState returns the named topic's state. The caller holds Pipeline.mu.
func (p *Pipeline) getTopicState(name string) *topicState {
	state := p.topics[name]
	if state == nil {
		state = new(topicState)
		p.topics[name] = state
	}
	return state
}

func (p *Pipeline) maxBatchSize() int { return p.BufferSize / 3 }

// reserveSize is the part of the buffer that keeps healthy topics going while new or stalled ones fill the rest.
func (p *Pipeline) reserveSize() int { return p.BufferSize / 8 }

func (p *Pipeline) isSharedBufferFull() bool {
	return p.gathered-p.reserved >= p.BufferSize-p.reserveSize()
}

func (p *Pipeline) mayUseReserve(l *lane) bool {
	return l.state.healthy && l.gathered < p.reserveSize()/2 && p.reserved < p.reserveSize()
}

// hasCapacity reports whether the lane takes a chunk, or rejects it, without
// waiting. If the buffer is full it starts flushes. The caller holds Pipeline.mu.
func (p *Pipeline) hasCapacity(l *lane) bool {
	switch {
	case l.err != nil:
		return true
	case !p.Gather:
		return !l.busy
	case l.pending.size > 0 && l.pending.size >= p.maxBatchSize():
		return false
	case !p.isSharedBufferFull() || p.mayUseReserve(l):
		return true
	}
	p.flushBy(l, time.Now())
	p.flushLargest()
	return false
}

// flushLargest flushes the lane that holds most, among those that can flush now.
func (p *Pipeline) flushLargest() {
	var largest *lane
	for _, l := range p.lanes {
		if !l.busy && (largest == nil || l.pending.size > largest.pending.size) {
			largest = l
		}
	}
	if largest != nil {
		p.flushBy(largest, time.Now())
	}
}

// releaseMemory takes a unit that is flushed or dropped out of the counts of memory. The caller holds Pipeline.mu.
func (p *Pipeline) releaseMemory(l *lane, u *unit) {
	if p.Gather {
		p.gathered, p.reserved, l.gathered = p.gathered-u.size, p.reserved-u.reserved, l.gathered-u.size
	}
}

// A conversionSlot is a conversion's claim on Pipeline.converting.
type conversionSlot struct {
	pipeline *Pipeline
	held     bool
}

// acquire returns with the slot held, once the lane has capacity. It waits for
// that without the slot, so that a stalled topic does not stop the others.
func (s *conversionSlot) acquire(ctx context.Context, l *lane) error {
	for p := s.pipeline; ; {
		p.mu.Lock()
		ready := p.hasCapacity(l)
		if !ready {
			s.release()
			ready = p.mu.Await(ctx, func() bool { return p.hasCapacity(l) })
		}
		p.mu.Unlock()
		switch {
		case !ready:
			return ctx.Err()
		case s.held:
			return nil
		}
		select {
		case p.converting <- struct{}{}:
			s.held = true // others may have used the capacity meanwhile
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (s *conversionSlot) release() {
	if s.held {
		s.held = false
		<-s.pipeline.converting
	}
}
