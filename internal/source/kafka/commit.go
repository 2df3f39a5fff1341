package kafka

import (
	"context"
	"errors"
	"time"

	"github.com/IBM/sarama"

	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/monitor"
	"github.com/protobridge/protobridge/internal/progress"
)

// commitEvery is the least time between commits, and so about how much an
// at-least-once sink repeats after a crash.
const commitEvery = 500 * time.Millisecond

func (p *partition) uncommitted() bool { return p.durable != p.committed }

// unfinished reports whether a partition has rows left to make durable, which
// outside a bounded run is always so.
func (p *partition) unfinished() bool {
	return p.stopAt > 0 && (p.wanted() || !p.isIdle())
}

// commitAsDone commits what is durable, and ends the session when a bounded run is complete.
func (s *session) commitAsDone() {
	const what = "a commit"
	finished := func() bool { return s.goal != nil && !s.any((*partition).unfinished) }
	var failingSince time.Time
	for {
		s.mu.Lock()
		ok := s.mu.Await(s.ctx, func() bool { return s.any((*partition).uncommitted) || finished() })
		wasFinished := finished()
		s.mu.Unlock()
		if !ok || s.ctx.Err() != nil {
			return
		}

		err := s.commitDurable()
		if err == nil && wasFinished {
			err = s.updateGoal()
		}
		switch {
		case err == nil:
			failingSince = time.Time{}
			s.resume(what)
		case isExpelled(err):
			s.end(s.classify("commit", err))
		default:
			s.Monitor.Retries.WithLabelValues(string(monitor.Source)).Inc()
			if failingSince.IsZero() {
				failingSince = time.Now()
			} else if time.Since(failingSince) >= handoverTime {
				s.wait(what, err)
			}
		}

		pause, stop := context.WithTimeout(s.ctx, commitEvery)
		s.mu.Lock()
		s.mu.Await(pause, func() bool { return !wasFinished && finished() })
		s.mu.Unlock()
		stop()
	}
}

func (s *session) updateGoal() error {
	topics, err := s.catalogue()
	if err == nil {
		err = s.goal.update(s.ctx, s.Source, topics, s.partitions)
	}
	if s.goal.reached() {
		s.end(nil)
	}
	return err
}

// isExpelled reports whether the group has gone on without this member.
func isExpelled(err error) bool {
	return errors.Is(err, sarama.ErrIllegalGeneration) || errors.Is(err, sarama.ErrUnknownMemberId) || errors.Is(err, sarama.ErrFencedInstancedId)
}

func (s *session) newCommit(p *partition, at position) progress.Commit {
	return progress.NewCommit(at.offset, p.uuid, s.sink(), s.startFrom(), at.state)
}

// commitDurable commits each partition up to its last durable run, and no further.
func (s *session) commitDurable() error {
	marks, positions := groupOffsets{}, map[place]position{}
	s.mu.Lock()
	for _, p := range s.partitions {
		if p.uncommitted() {
			marks[p.place], positions[p.place] = s.newCommit(p, p.durable), p.durable
		}
	}
	s.mu.Unlock()
	if len(marks) == 0 {
		return nil
	}
	refused, err := s.commit(s.member, marks)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.partitions {
		if reason := refused[p.place]; reason != nil {
			err = fault.Topic("commit %s/%d: %w", p.topic, p.index, reason)
		} else if committed, ok := positions[p.place]; ok {
			p.committed = committed
		}
	}
	return err
}

// commitLast is the session's last commit. If it fails nothing is lost: the
// next owner reads the records again.
func (s *session) commitLast() {
	err := s.commitDurable()
	if err != nil && !isExpelled(err) && !fault.IsTopic(err) {
		err = s.commitDurable() // the first try has looked for a coordinator that moved
	}
	if err != nil {
		s.Monitor.Log.Warn("the last offsets were not committed, so their records will be read again", "reason", oneLine(err))
	}
}
