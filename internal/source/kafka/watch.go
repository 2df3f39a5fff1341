package kafka

import (
	"slices"
	"strconv"
	"time"

	"github.com/IBM/sarama"

	"github.com/protobridge/protobridge/internal/monitor"
)

// watch ends the session when the matching topics change.
func (s *session) watch(joinedWith catalogue) {
	for checked := false; monitor.Sleep(s.ctx, s.Refresh); {
		topics, err := s.catalogue()
		if err != nil {
			s.wait("metadata", err)
			continue
		}
		if err := topics.checkAvailable(); err != nil {
			s.wait("metadata", err)
		} else {
			s.resume("metadata")
		}
		if hasChanged(joinedWith, topics) {
			s.end(errRejoin)
			return
		}
		if !checked {
			var members []member
			members, checked = s.describeMembers()
			if err := s.checkMembers(members); err != nil {
				s.end(err)
				return
			}
			if checked && hasOrphan(members, topics) {
				s.strategy.forced = time.Now()
				s.end(errRejoin)
				return
			}
		}
		s.renewEnds()
	}
}

// hasChanged takes a topic that cannot be described for unchanged.
func hasChanged(before, now catalogue) bool {
	for name, topic := range now {
		if topic.partitions > 0 && topic != before[name] {
			return true
		}
	}
	return slices.ContainsFunc(before.names(), func(name string) bool { return now.replaces(name, before[name].uuid) })
}

// renewEnds keeps the lag true while nothing is fetched, as behind a stalled sink.
func (s *session) renewEnds() {
	places := make([]place, len(s.partitions))
	for i, p := range s.partitions {
		places[i] = p.place
	}
	ends, _ := s.offsetsAt(places, sarama.OffsetNewest) // the fetchers report a leader that is down
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.partitions {
		if end, ok := ends[p.place]; ok {
			p.newest = end
		}
	}
}

// showProgress updates the lag and a bounded run's progress.
func (s *session) showProgress() {
	every := time.Second
	if s.Progress != nil {
		every /= 5
	}
	for monitor.Sleep(s.ctx, every) {
		s.mu.Lock()
		for _, p := range s.partitions {
			if lag := max(0, p.newest-p.durable.offset); p.newest != unknown && (!p.lagShown || lag != p.lag) {
				p.lag, p.lagShown = lag, true
				s.Monitor.Lag.WithLabelValues(p.topic, strconv.Itoa(int(p.index))).Set(float64(lag))
			}
			if s.goal != nil && p.next <= p.end {
				s.goal.advance(p.place, p.next)
			}
		}
		s.mu.Unlock()
		if s.goal != nil && s.Progress != nil {
			s.Progress(s.goal.progress())
		}
	}
}
