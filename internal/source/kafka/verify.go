package kafka

import (
	"time"

	"github.com/IBM/sarama"

	"github.com/protobridge/protobridge/internal/progress"
	"github.com/protobridge/protobridge/internal/source/kafka/batches"
)

// A broker can reuse offsets only across a restart or a change of leader, and
// both end a connection's fetches with an error. So a partition's anchors are
// compared with the log at its start and after each such error, and not in between.

// requireVerification keeps records from being fetched until the anchors have been compared. The caller holds mu.
func (p *partition) requireVerification() { p.verified, p.verification = false, nil }

// advanceVerification reports whether the partition's verification needs another
// sample, and ends it otherwise. The queue must be empty, since records in it
// have no anchors yet. The caller holds mu.
func (s *session) advanceVerification(p *partition) (needsSample bool) {
	if p.verification == nil {
		p.verification = progress.NewVerification(p.state)
	}
	if _, ok := p.verification.NextOffset(); ok {
		return true
	}
	if p.verification.Reused {
		s.startGeneration(p, max(p.verification.Unchanged, p.logStart))
	} else {
		for _, anchor := range p.verification.NewAnchors {
			p.state = p.state.WithAnchor(anchor)
		}
		if len(p.verification.NewAnchors) > 0 {
			s.flushProgress(p)
		}
		p.verified = true
		s.skipCovered(p)
	}
	s.mu.Changed()
	return false
}

// startGeneration goes on from the first offset that may have been reused. The caller holds mu.
func (s *session) startGeneration(p *partition, unchanged int64) {
	if !p.isIdle() {
		// The new generation claims the rows below its start, so those must be durable first.
		s.flushProgress(p)
		p.pausedUntil = time.Now().Add(time.Second)
		return
	}
	covered := p.state.Value().Covered
	repeats := covered.Count() - covered.Below(unchanged).Count()
	if s.ReadProgress == nil {
		repeats = max(0, p.next-unchanged)
	}
	p.state, p.next, p.end, p.verified = p.state.NextGeneration(unchanged), min(p.next, unchanged), unknown, true
	s.Monitor.Log.Error("the broker has reused offsets, as after an unclean leader election or a restore; "+
		"reading again from the last offset that is proved unchanged, so records may repeat under the new topic id",
		"topic", p.topic, "partition", p.index, "topic_id", p.named.InGeneration(p.state.Generation).ID, "from", unchanged, "may_repeat", repeats)
	s.Monitor.Repeated.WithLabelValues(p.topic).Add(float64(repeats))
	s.goal.moveStart(p.place, p.next)
	s.flushProgress(p)
	s.skipCovered(p)
}

// skipCovered spares the fetch of offsets that the sink holds. The caller holds mu.
func (s *session) skipCovered(p *partition) {
	if covered, ok := p.state.Value().Covered.RangeAt(p.next); ok {
		s.enqueue(p, batches.Set{First: p.next, Next: covered[1]})
	}
	if p.next > p.end {
		p.end = unknown // even a bounded run must then ask whether the log reaches so far
	}
}

// logBounds are a log's oldest offset, and the one that its next record gets.
type logBounds struct{ oldest, end int64 }

// confirmOutside returns the bounds of each log that is confirmed not to hold the wanted offset.
func (f *fetcher) confirmOutside(wants []want) map[place]logBounds {
	places := make([]place, len(wants))
	for i, w := range wants {
		places[i] = w.place
	}
	oldest, _ := f.offsetsAt(places, sarama.OffsetOldest) // a partition with no answer is tried again
	outside := map[place]logBounds{}
	for _, w := range wants {
		if start, ok := oldest[w.place]; ok && w.offset < start {
			outside[w.place] = logBounds{oldest: start}
		} else if ok {
			// A new leader refuses this request until it has all that its predecessor had served.
			end, err := f.client.GetOffset(w.topic, w.index, sarama.OffsetNewest)
			if err == nil && (w.offset > end || w.isSample && w.offset == end) {
				outside[w.place] = logBounds{oldest: start, end: end}
			}
		}
	}
	return outside
}

// applyOutside acts on an offset that the log does not hold. The caller holds mu.
func (f *fetcher) applyOutside(w want, log logBounds) {
	p := w.partition
	p.logStart = log.oldest
	switch {
	case w.isSample && w.offset < log.oldest:
		p.verification.Compare(progress.Sample{Kind: progress.SampleExpired})
	case w.isSample:
		p.verification.Compare(progress.Sample{Kind: progress.SamplePastEnd})
	case w.offset < log.oldest:
		f.reportExpired(p.place, p.state.Value().Covered.Missing(progress.Range{w.offset, log.oldest}))
		f.moveTo(p, log.oldest)
	case w.offset <= p.state.End(): // the log has been cut back since the verification
		p.requireVerification()
	default:
		f.Monitor.Log.Warn("the offset is past the end of the log; reading from the oldest record",
			"topic", p.topic, "partition", p.index, "offset", w.offset, "oldest", log.oldest)
		f.moveTo(p, log.oldest)
	}
}

// moveTo queues an empty run, so that the new position is committed in its turn. The caller holds mu.
func (f *fetcher) moveTo(p *partition, offset int64) {
	f.enqueue(p, batches.Set{First: offset, Next: offset})
	p.end = unknown
	f.skipCovered(p)
	f.goal.moveStart(p.place, offset)
}
