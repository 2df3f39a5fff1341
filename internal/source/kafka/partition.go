package kafka

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/protobridge/protobridge/internal/progress"
	"github.com/protobridge/protobridge/internal/source"
	"github.com/protobridge/protobridge/internal/source/kafka/batches"
)

const (
	unknown = -1
	never   = math.MaxInt64

	// maxQueued lets the next fetch overlap the conversion of the last.
	maxQueued = 2
	// pauseTime is how long a partition rests after a fault of its topic.
	pauseTime = 5 * time.Second
)

// A partition is the reading of one assigned partition. session.mu guards it.
type partition struct {
	place
	uuid   string
	named  source.Topic
	stopAt int64 // see goal.stopAt

	// groupOffset is what the start is decided by, or nil. isCommitted says that the group holds it.
	groupOffset *progress.Commit
	isCommitted bool
	// positioned says that the start has been decided. next is where the next fetch starts.
	positioned         bool
	committed, durable position
	next               int64
	// stored is the sink's progress once all that was delivered is durable, and
	// state what the next run builds on. They differ until a new start is written.
	stored, state *progress.State
	stream        *source.Stream

	verified     bool
	verification *progress.Verification // nil until it begins
	logStart     int64                  // as of its last sample

	end int64 // the last stable offset, or unknown
	// rewinds counts the returns to durable. What was fetched or delivered before the latest is void.
	rewinds int

	leader *fetcher // nil while none is known
	epoch  int32
	// lost is set from a loss of the leader until the next good response.
	lost, lostAgain bool
	lostAt          time.Time
	pausedUntil     time.Time

	queue      []fetched // the first is being delivered
	queuedAt   time.Time
	delivering bool

	// newest is end for the lag. It is also learnt, and kept, while nothing can be fetched.
	newest   int64
	lag      int64
	lagShown bool
}

// A position is an offset, and the partition's progress up to it.
type position struct {
	offset int64
	state  *progress.State
}

func (p *partition) String() string { return fmt.Sprintf("topic %s, partition %d", p.topic, p.index) }

// wanted reports whether the partition has more to read. A bounded run fetches
// each of its partitions at least once, to find offsets that are out of range or reused.
func (p *partition) wanted() bool {
	return p.next < p.stopAt || p.stopAt > 0 && (p.end == unknown || !p.verified)
}

// isIdle reports whether all that has been fetched is durable.
func (p *partition) isIdle() bool {
	return p.positioned && len(p.queue) == 0 && p.durable == position{offset: p.next, state: p.state}
}

// reading names the wait for a batch that cannot be read. Such a batch is
// never passed over, since its records could not be kept as dead letters.
func (p *partition) reading() string { return "reading " + p.String() }

// pause rests the partition, and shows why. The caller holds mu.
func (s *session) pause(p *partition, what string, reason error) {
	p.pausedUntil = time.Now().Add(pauseTime)
	s.waitLocked(what, reason)
}

// fetched is records in a partition's queue.
type fetched struct {
	batches.Set
	rewinds  int
	isUrgent bool
}

// enqueue takes over what was fetched at p.next. The caller holds mu.
func (s *session) enqueue(p *partition, set batches.Set) {
	p.queue, p.queuedAt, p.next = append(p.queue, fetched{Set: set, rewinds: p.rewinds}), time.Now(), set.Next
	s.buffer.hold(p.topic, set.Size(), p.queuedAt)
	if !p.delivering {
		p.delivering = true
		s.working.Go(func() { s.deliverQueue(p) })
	}
}

var runs = sync.Pool{New: func() any { return new(batches.Run) }}

// deliverQueue runs while the partition has anything queued, so partitions
// are converted in parallel and each in order.
func (s *session) deliverQueue(p *partition) {
	run := runs.Get().(*batches.Run)
	defer runs.Put(run)
	defer run.Clear()
	s.mu.Lock()
	defer s.mu.Unlock()
	var broken error
	for len(p.queue) > 0 {
		f := p.queue[0]
		size := f.Size()
		if broken == nil {
			broken = s.deliver(p, &f, run)
		}
		f.Release()
		s.buffer.release(p.topic, size, time.Now())
		p.queue = slices.Delete(p.queue, 0, 1)
		s.mu.Changed()
	}
	p.delivering = false
	s.mu.Changed()
}

// deliver hands a set to the pipeline, a run at a time. After an error the
// rest of the queue is void, and is fetched again. The caller holds mu.
func (s *session) deliver(p *partition, set *fetched, run *batches.Run) (err error) {
	rewinds := set.rewinds
	for more := true; more && rewinds == p.rewinds && s.ctx.Err() == nil; more = err == nil && set.First < set.Next {
		update := &progress.Update{TopicID: p.named.ID, Partition: p.index, Old: p.stored, New: p.state}
		stream := p.stream
		s.mu.Unlock()
		first := set.First
		err = set.Take(run)
		next := set.First
		s.to.Deliver(s.deliverCtx, &source.Run{
			Topic: p.named.InGeneration(update.New.Value().Generation), Partition: p.index, First: first, Next: next, Records: run.Records,
			Progress: update, Stream: stream, Deadline: s.deadline(p, next, set.isUrgent),
			Done: func(err error) { s.done(p, rewinds, position{offset: next, state: update.New}, err) },
		})
		s.mu.Lock()
		p.stored, p.state = update.New, update.New
	}
	if err != nil && rewinds == p.rewinds {
		p.next = set.First
		s.pause(p, p.reading(), err)
		return err
	}
	if len(s.waits) > 0 {
		s.resumeLocked(p.reading())
	}
	return nil
}

// deadline keeps the last rows of a bounded run from waiting for the flush
// interval. The short delay lets other partitions' last rows share the write.
func (s *session) deadline(p *partition, next int64, isUrgent bool) time.Time {
	if next < p.stopAt && !isUrgent {
		return time.Time{}
	}
	return time.Now().Add(100 * time.Millisecond)
}

// done takes the pipeline's word on a run.
func (s *session) done(p *partition, rewinds int, reached position, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case rewinds != p.rewinds:
		return
	case err == nil:
		p.durable = reached
	default:
		if !errors.Is(err, source.ErrReplay) {
			p.pausedUntil = time.Now().Add(pauseTime)
		}
		s.rewind(p)
	}
	s.mu.Changed()
}
