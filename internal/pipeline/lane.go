package pipeline

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/protobridge/protobridge/internal/sink"
	"github.com/protobridge/protobridge/internal/source"
)

// maxSpool is the JSON after which a partition's files are cut.
const maxSpool = 128 << 20

// A lane is the queue in front of the sink: one per topic where rows are
// gathered, else one per partition. It has one call to the sink under way at a
// time, which keeps the order. Pipeline.mu guards it.
type lane struct {
	laneKey
	state    *topicState
	pending  unit
	gathered int       // bytes, the flush under way included
	busy     bool      // the sink is being called
	due      time.Time // when pending must be flushed; zero if it need not be
	timer    *time.Timer
	// err ends the lane: all that it held has failed, and a new one takes its place.
	err error
}

type laneKey struct {
	topic     source.Topic
	partition int32 // wholeTopic where rows are gathered
}

const wholeTopic = -1

func (k laneKey) String() string {
	if k.partition == wholeTopic {
		return "topic " + k.topic.Name
	}
	return fmt.Sprintf("topic %s, partition %d", k.topic.Name, k.partition)
}

// A unit is what one flush makes durable.
type unit struct {
	chunks   []*sink.Batch // gathered
	spooled  tally
	size     int // above 0 if there is anything to flush
	reserved int // the part of size that counts against the buffer's reserve
	acks     []ack
}

// An ack is the Done of a run, with the error that cut the run short, if any.
type ack struct {
	done   func(error)
	stream *source.Stream
	err    error
}

func (l *lane) idle() bool { return !l.busy && l.pending.size == 0 }

// laneOf also returns the error of an earlier run of the stream. One lock covers
// both, since a lane that fails is replaced by one that would take the run.
func (p *Pipeline) laneOf(run *source.Run) (*lane, error) {
	key := laneKey{topic: run.Topic, partition: run.Partition}
	if p.Gather {
		key.partition = wholeTopic
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	l := p.lanes[key]
	if l == nil {
		l = &lane{laneKey: key, state: p.getTopicState(key.topic.Name)}
		p.lanes[key] = l
	}
	return l, run.Stream.Err
}

// add passes a chunk on. The caller may reuse the chunk afterwards.
func (p *Pipeline) add(ctx context.Context, l *lane, chunk *sink.Batch) error {
	if p.Gather {
		return p.gather(l, chunk)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.mu.Await(ctx, func() bool { return !l.busy }) {
		return ctx.Err()
	}
	if l.err != nil {
		return l.err
	}
	l.busy = true
	p.mu.Unlock()
	written, err := p.store(ctx, chunk, p.Sink.Write)
	// A write that was only interrupted leaves the spool as good as it was.
	failed := err != nil && !errors.Is(err, ctx.Err())
	if failed {
		p.discard(ctx, l, err)
	}
	p.mu.Lock()
	l.busy = false

	switch {
	case failed:
		p.fail(l, err)
	case err != nil:
	case p.spooler != nil:
		l.pending.spooled.add(written)
		l.pending.size += 1 + len(chunk.Text) + len(chunk.LetterText)
	default:
		p.report(l, written)
	}
	p.schedule(l, maxSpool)
	p.mu.Changed()
	return err
}

// gather keeps a copy of the chunk. Its caller has waited for capacity.
func (p *Pipeline) gather(l *lane, chunk *sink.Batch) error {
	kept, size := keep(chunk)
	p.mu.Lock()
	defer p.mu.Unlock()
	if l.err != nil {
		return l.err
	}
	if p.isSharedBufferFull() && p.mayUseReserve(l) {
		l.pending.reserved += size
		p.reserved += size
	}
	l.pending.chunks = append(l.pending.chunks, kept)
	l.pending.size += size
	l.gathered += size
	p.gathered += size
	p.schedule(l, p.maxBatchSize())
	return nil
}

// finish queues the run's Done behind all that the lane holds.
func (p *Pipeline) finish(l *lane, run *source.Run, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err != nil {
		run.Stream.Err = err
	}
	l.pending.acks = append(l.pending.acks, ack{done: run.Done, stream: run.Stream, err: err})
	if l.idle() {
		l.settle()
	} else if !run.Deadline.IsZero() {
		p.flushBy(l, run.Deadline)
	}
}

// settle answers the runs that waited only for a flush that has ended.
func (l *lane) settle() {
	l.pending.answer(l.err)
	l.pending = unit{}
}

func (u *unit) answer(err error) {
	for _, a := range u.acks {
		if err != nil {
			a.err, a.stream.Err = err, err
		}
		a.done(a.err)
	}
}
