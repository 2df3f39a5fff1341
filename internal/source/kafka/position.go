package kafka

import (
	"slices"
	"time"

	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/monitor"
	"github.com/protobridge/protobridge/internal/progress"
	"github.com/protobridge/protobridge/internal/source"
	"github.com/protobridge/protobridge/internal/source/kafka/batches"
)

// rewind voids what has been fetched and delivered, and has the partition's
// start decided again, from what is durable. The caller holds mu.
func (s *session) rewind(p *partition) {
	p.rewinds++
	p.next, p.end, p.positioned = p.durable.offset, unknown, false
	s.positionTopic(p.topic)
}

// positionTopic sees to it that the topic's partitions get a start. Each topic
// has its own goroutine, so that a slow one holds up no other. The caller holds mu.
func (s *session) positionTopic(name string) {
	if !s.positioning[name] && s.ctx.Err() == nil {
		s.positioning[name] = true
		s.working.Go(func() { s.positionUntilDone(name) })
	}
}

func (s *session) positionUntilDone(name string) {
	what, began := "the start of topic "+name, time.Now()
	for pauses := monitor.NewBackoff(); ; {
		s.mu.Lock()
		pending := slices.DeleteFunc(slices.Clone(s.byTopic[name]), func(p *partition) bool { return p.positioned })
		if len(pending) == 0 {
			delete(s.positioning, name)
			s.resumeLocked(what)
			s.mu.Unlock()
			return
		}
		// A run that is being converted could still reach the sink, and change its progress.
		ok := s.mu.Await(s.ctx, func() bool { return !slices.ContainsFunc(pending, func(p *partition) bool { return p.delivering }) })
		pause := time.Until(slices.MinFunc(pending, func(a, b *partition) int { return a.pausedUntil.Compare(b.pausedUntil) }).pausedUntil)
		s.mu.Unlock()
		if !ok || !monitor.Sleep(s.ctx, pause) {
			return
		}

		switch err := s.position(pending); {
		case err == nil:
		case s.ctx.Err() != nil:
			return
		case fault.IsTopic(err):
			s.wait(what, err)
			monitor.Sleep(s.ctx, pauseTime)
		case fault.IsOutage(err):
			if time.Since(began) >= handoverTime {
				s.wait(what, err)
			}
			monitor.Sleep(s.ctx, pauses.NextBackOff())
			_, _ = s.catalogue() // renews the leaders; the next try reports a failure
		default:
			s.end(err)
			return
		}
	}
}

// position decides where partitions of one topic start.
func (s *session) position(partitions []*partition) error {
	var stored progress.Topic
	if err := s.Monitor.Retry(s.ctx, monitor.Sink, func() error {
		return s.Monitor.Attend(monitor.Sink, func() (err error) {
			stored, err = s.readTopicProgress(partitions)
			return err
		})
	}); err != nil {
		return err
	}
	starts := map[place]*progress.Start{}
	s.mu.Lock()
	for _, p := range partitions {
		if p.rewinds > 0 {
			p.groupOffset = new(s.newCommit(p, p.durable))
		}
		starts[p.place] = new(s.newSituation(p.index, p.groupOffset, stored).DecideStart())
	}
	s.mu.Unlock()
	err := s.resolveStarts(starts)

	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range partitions {
		if start := starts[p.place]; start != nil && s.ctx.Err() == nil {
			s.reportStart(p.place, start)
			s.applyStart(p, start)
		}
	}
	s.mu.Changed()
	return err
}

func (s *session) readTopicProgress(partitions []*partition) (progress.Topic, error) {
	indexes := make([]int32, len(partitions))
	for i, p := range partitions {
		indexes[i] = p.index
	}
	if err := s.progressReads.Acquire(s.ctx, 1); err != nil {
		return progress.Topic{}, err
	}
	defer s.progressReads.Release(1)
	return s.readProgress(s.ctx, partitions[0].topic, partitions[0].uuid, indexes)
}

// applyStart makes the partition ready to be fetched. The caller holds mu.
func (s *session) applyStart(p *partition, start *progress.Start) {
	p.durable = position{offset: start.Offset, state: start.State}
	if p.rewinds == 0 {
		p.committed = position{offset: unknown}
		if c := s.newCommit(p, p.durable); p.isCommitted && p.groupOffset.Offset == c.Offset && p.groupOffset.Metadata() == c.Metadata() {
			p.committed = p.durable
		}
	}
	p.next, p.positioned, p.stream = start.Offset, true, new(source.Stream)
	p.stored, p.state = start.State, s.initialState(start)
	p.requireVerification()
	if p.state != p.stored {
		s.flushProgress(p)
	}
	s.goal.moveStart(p.place, start.Offset)
}

// flushProgress makes the partition's progress and rows durable without waiting for the flush interval. The caller holds mu.
func (s *session) flushProgress(p *partition) {
	s.enqueue(p, batches.Set{First: p.next, Next: p.next})
	p.queue[len(p.queue)-1].isUrgent = true
}

// reportStart logs a start that overrules the group's offset.
func (s *Source) reportStart(at place, start *progress.Start) {
	if start.Reason != "" && start.Offset < start.Committed {
		s.Monitor.Log.Warn("reading records again", "reason", start.Reason,
			"topic", at.topic, "partition", at.index, "from", start.Offset, "to", start.Committed)
	} else if start.Reason != "" && start.Offset > start.Committed && start.Origin != progress.AtOffset {
		s.Monitor.Log.Warn("starting after the group's offset, at PROTOBRIDGE_START_FROM", "reason", start.Reason,
			"topic", at.topic, "partition", at.index, "offset", start.Committed, "start", start.Offset)
	}
	s.reportExpired(at, start.Owed.Below(start.Offset))
}

// reportExpired logs and counts offsets that the sink lacks, and that the broker no longer has.
func (s *Source) reportExpired(at place, lost progress.Offsets) {
	if count := lost.Count(); count > 0 {
		s.Monitor.Log.Error("retention has removed records that the sink lacks; reading from the oldest record",
			"topic", at.topic, "partition", at.index, "offset", lost[0][0], "oldest", lost[len(lost)-1][1], "gap", count)
		s.Monitor.LostToRetention.WithLabelValues(at.topic).Add(float64(count))
	}
}
