package kafka

import (
	"context"
	"slices"
	"sync"

	"github.com/IBM/sarama"

	"github.com/protobridge/protobridge/internal/progress"
)

// A goal is what a bounded run must read. Its methods accept a nil goal,
// which is never reached.
type goal struct {
	mu    sync.Mutex
	spans map[place]*span
	done  bool
}

// A span is one partition's part of a goal.
type span struct {
	uuid           string
	start, at, end int64
	committed      bool // the sink holds all up to end
}

func (s *Source) newGoal(topics catalogue) (*goal, error) {
	starts, err := s.offsetsAt(topics.places(), sarama.OffsetOldest)
	if err != nil {
		return nil, err
	}
	ends, err := s.offsetsAt(topics.places(), sarama.OffsetNewest)
	if err != nil {
		return nil, err
	}
	marks, err := s.marks()
	if err != nil {
		return nil, err
	}
	g := &goal{spans: map[place]*span{}}
	for at, end := range ends {
		part := &span{uuid: topics[at.topic].uuid, start: starts[at], end: end}
		if commit := marks.find(at, part.uuid); commit != nil && commit.Offset <= end {
			part.start = max(part.start, commit.Offset)
		}
		// The group's offset proves nothing until the partition's owner has compared it with the sink.
		if part.at, part.committed = part.start, starts[at] >= end; end > 0 {
			g.spans[at] = part
		}
	}
	g.done = len(g.spans) == 0
	return g, nil
}

// stopAt returns the offset at which a partition needs no more reading.
func (g *goal) stopAt(at place, uuid string) int64 {
	if g == nil {
		return never
	}
	if part := g.spans[at]; part != nil && part.uuid == uuid {
		return part.end
	}
	return 0
}

// update finds out how far the whole group has read, given this instance's
// partitions, which are finished. A topic that has been deleted counts as read.
func (g *goal) update(ctx context.Context, s *Source, topics catalogue, finished []*partition) error {
	marks, err := s.marks()
	if err != nil {
		return err
	}
	for _, p := range finished {
		if p.stopAt > 0 {
			g.complete(p.place)
		}
	}
	pending := map[string][]int32{}
	for at, part := range g.spans {
		if commit := marks.find(at, part.uuid); commit != nil && commit.Offset < part.end {
			g.advance(at, commit.Offset)
		}
		if !part.committed {
			pending[at.topic] = append(pending[at.topic], at.index)
		}
	}
	for name, indexes := range pending {
		if err := g.updateTopic(ctx, s, topics, marks, name, indexes); err != nil {
			return err
		}
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.done = true
	for _, part := range g.spans {
		g.done = g.done && part.committed
	}
	return nil
}

// updateTopic completes partitions that another instance has read.
func (g *goal) updateTopic(ctx context.Context, s *Source, topics catalogue, marks groupOffsets, name string, indexes []int32) error {
	uuid := g.spans[place{name, indexes[0]}].uuid
	if topics.replaces(name, uuid) {
		if err := s.confirmDeleted(name, uuid); err != nil {
			return err
		}
		for _, index := range indexes {
			g.complete(place{name, index})
		}
		return nil
	}
	indexes = slices.DeleteFunc(indexes, func(index int32) bool {
		commit := marks.find(place{name, index}, uuid)
		return commit == nil || commit.Offset < g.spans[place{name, index}].end
	})
	if len(indexes) == 0 {
		return nil
	}
	stored, err := s.readProgress(ctx, name, uuid, indexes)
	if err != nil {
		return err
	}
	for _, index := range indexes {
		at := place{name, index}
		start, end := s.newSituation(index, marks.find(at, uuid), stored).DecideStart(), g.spans[at].end
		if start.Origin != progress.AtOffset || start.Offset < end {
			continue
		}
		// The other instance has gone further since, or the offset is past a log that was cut back.
		if start.Offset > end {
			if end, err = s.client.GetOffset(name, index, sarama.OffsetNewest); err != nil {
				return s.classify("list offsets", err)
			}
		}
		if start.Offset <= end {
			g.complete(at)
		}
	}
	return nil
}

func (g *goal) complete(at place) {
	g.mu.Lock()
	defer g.mu.Unlock()
	part := g.spans[at]
	part.at, part.committed = part.end, true
}

// moveStart notes that a partition is read from an offset, for progress alone.
func (g *goal) moveStart(at place, offset int64) {
	if g == nil {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if part := g.spans[at]; part != nil {
		part.start, part.at = min(part.start, offset), offset
	}
}

// advance notes how far this copy has read a partition, for progress alone.
func (g *goal) advance(at place, offset int64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if part := g.spans[at]; part != nil {
		part.at = max(part.at, offset)
	}
}

func (g *goal) progress() (done, total int64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, part := range g.spans {
		done, total = done+min(part.at, part.end)-part.start, total+part.end-part.start
	}
	return done, total
}

func (g *goal) reached() bool {
	if g == nil {
		return false
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.done
}
