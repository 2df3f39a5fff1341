package kafka

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/IBM/sarama"
	"golang.org/x/sync/semaphore"

	"github.com/protobridge/protobridge/internal/guard"
	"github.com/protobridge/protobridge/internal/source"
)

// How long the end of a session may take. Together they stay inside the 10 s
// after SIGTERM, or inside rebalanceTimeout.
const (
	deliverGrace    = 2 * time.Second
	shutdownGrace   = 5 * time.Second
	revocationGrace = 20 * time.Second
)

// handoverTime is how long a leader or the coordinator may be missing before
// that is shown. An election or a rolling restart moves them in less.
const handoverTime = 2 * time.Second

// A session reads the partitions of one generation of the group.
//
// When it ends, no further run is started, the rows in flight are flushed and
// what is durable is committed. Rows that cannot be flushed in time are
// dropped, and the partition's next owner reads them again.
type session struct {
	*Source
	member sarama.ConsumerGroupSession
	to     source.Pipeline

	ctx        context.Context
	end        context.CancelCauseFunc
	deliverCtx context.Context // outlasts ctx by deliverGrace
	working    sync.WaitGroup  // fetchers and deliveries

	byTopic       map[string][]*partition
	progressReads *semaphore.Weighted

	mu          guard.Lock
	positioning map[string]bool // the topics that positionUntilDone is serving
	partitions  []*partition
	fetchers    map[string]*fetcher // by the broker's address
	buffer      *buffer
	waits       map[string]bool // what the Monitor shows for this session
	shownLoss   time.Time
}

// errRejoin ends a session so that the next can start from what is now true.
var errRejoin = errors.New("the topics have changed")

// runSession returns when the session has ended. joinedWith is what the
// member knew when it subscribed.
func (src *Source) runSession(process context.Context, member sarama.ConsumerGroupSession, joinedWith catalogue, partitions []*partition, to source.Pipeline) error {
	s := &session{
		Source: src, member: member, to: to, partitions: partitions,
		buffer: newBuffer(src.BufferSize), fetchers: map[string]*fetcher{}, waits: map[string]bool{},
		byTopic: map[string][]*partition{}, progressReads: semaphore.NewWeighted(maxProgressReads), positioning: map[string]bool{},
	}
	for _, p := range partitions {
		s.byTopic[p.topic] = append(s.byTopic[p.topic], p)
	}
	s.Monitor.Rebalances.Inc()
	s.Monitor.Log.Info("reading", "topics", len(s.strategy.claims), "partitions", len(s.partitions), "generation", member.GenerationID())

	// The session's own context has its own cause: sarama's is no error of ours.
	s.ctx, s.end = context.WithCancelCause(context.WithoutCancel(process))
	defer context.AfterFunc(member.Context(), func() { s.end(nil) })()
	var stopDeliveries context.CancelFunc
	s.deliverCtx, stopDeliveries = context.WithCancel(context.WithoutCancel(process))
	defer stopDeliveries()

	s.mu.Lock()
	for name := range s.byTopic {
		s.positionTopic(name)
	}
	s.mu.Unlock()
	var background, committer sync.WaitGroup
	background.Go(func() { s.compareWithSink(joinedWith) })
	committer.Go(s.commitAsDone)
	background.Go(s.route)
	background.Go(func() { s.watch(joinedWith) })
	background.Go(s.showProgress)
	<-s.ctx.Done()

	defer time.AfterFunc(deliverGrace, stopDeliveries).Stop()
	s.mu.Lock()
	s.mu.Await(context.Background(), func() bool { return !s.any(func(p *partition) bool { return p.delivering }) })
	s.mu.Unlock()
	drain, stopDrain := context.WithTimeout(context.WithoutCancel(process), revocationGrace)
	defer stopDrain()
	defer context.AfterFunc(process, func() { time.AfterFunc(shutdownGrace, stopDrain) })()
	to.Drain(drain)
	committer.Wait()
	s.commitLast() // first, since the others may be waiting for a silent broker
	background.Wait()
	s.working.Wait()
	s.forget()

	if err := context.Cause(s.ctx); !errors.Is(err, context.Canceled) && !errors.Is(err, errRejoin) {
		return err
	}
	return nil
}

// claim returns the assigned partitions, each with its committed offset. It goes
// by the topics that watch compares with, so no change can fall between the two.
func (s *Source) claim(topics catalogue) (partitions []*partition, err error) {
	members, _ := s.describeMembers() // watch asks again
	if err := s.checkMembers(members); err != nil {
		return nil, err
	}
	marks, err := s.marks()
	if err == nil {
		err = s.checkOffsetOwner(topics, marks)
	}
	if err != nil {
		return nil, err
	}
	for name, topic := range topics {
		for _, index := range s.strategy.claims[name] {
			at := place{name, index}
			p := &partition{
				place: at, uuid: topic.uuid, named: s.identify(name, topic.uuid),
				end: unknown, newest: unknown, stopAt: s.goal.stopAt(at, topic.uuid),
			}
			p.groupOffset = marks.find(at, topic.uuid)
			if p.isCommitted = p.groupOffset != nil; !p.isCommitted {
				p.groupOffset = s.firstOffsets.find(at, topic.uuid)
			}
			if p.groupOffset != nil {
				p.durable.offset, p.committed.offset = p.groupOffset.Offset, p.groupOffset.Offset
			}
			partitions = append(partitions, p)
		}
	}
	return partitions, nil
}

// any reports whether a partition meets the condition. The caller holds mu.
func (s *session) any(condition func(*partition) bool) bool {
	for _, p := range s.partitions {
		if condition(p) {
			return true
		}
	}
	return false
}

// wait shows a trouble until resume, or until the session ends.
func (s *session) wait(what string, reason error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.waitLocked(what, reason)
}

func (s *session) waitLocked(what string, reason error) {
	if s.ctx.Err() == nil {
		s.waits[what] = true
		s.Monitor.Wait(what, reason)
	}
}

func (s *session) resume(what string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.resumeLocked(what)
}

func (s *session) resumeLocked(what string) {
	if s.waits[what] {
		delete(s.waits, what)
		s.Monitor.Resume(what)
	}
}

// forget withdraws what the session has shown of partitions that are no longer ours.
func (s *session) forget() {
	for what := range s.waits {
		s.Monitor.Resume(what)
	}
	s.Monitor.Lag.Reset()
}
