package kafka

import (
	"fmt"
	"slices"
	"time"

	"github.com/protobridge/protobridge/internal/monitor"
)

const waitForLeader = "a partition's leader"

// route gives each partition that lacks one to the fetcher of its leader.
func (s *session) route() {
	s.assignLeaders(s.partitions)
	pauses := monitor.NewBackoff()
	for {
		s.mu.Lock()
		if !s.any(func(p *partition) bool { return p.lostAgain }) {
			pauses.Reset()
		}
		ok := s.mu.Await(s.ctx, func() bool { return s.any(func(p *partition) bool { return p.leader == nil }) })
		s.mu.Unlock()
		if !ok || !monitor.Sleep(s.ctx, pauses.NextBackOff()) {
			return
		}
		s.Monitor.Retries.WithLabelValues(string(monitor.Source)).Inc()
		topics, err := s.catalogue()

		s.mu.Lock()
		lost := slices.DeleteFunc(slices.Clone(s.partitions), func(p *partition) bool { return p.leader != nil })
		for _, p := range lost {
			if err != nil {
				s.loseLeader(p, err)
			} else if topics.replaces(p.topic, p.uuid) {
				s.end(errRejoin)
			}
		}
		s.mu.Unlock()
		if err == nil && s.ctx.Err() == nil {
			s.assignLeaders(lost)
		}
	}
}

func (s *session) assignLeaders(partitions []*partition) {
	type leader struct {
		address string
		epoch   int32
		err     error
	}
	leaders := make([]leader, len(partitions))
	for i, p := range partitions {
		// Asked first since LeaderAndEpoch reads the metadata again for each partition that has none.
		if s.client.PartitionNotReadable(p.topic, p.index) {
			leaders[i].err = errNoLeader
		} else if broker, epoch, err := s.client.LeaderAndEpoch(p.topic, p.index); err != nil {
			leaders[i].err = err
		} else {
			leaders[i] = leader{address: broker.Addr(), epoch: epoch}
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, p := range partitions {
		if leaders[i].err != nil {
			s.loseLeader(p, leaders[i].err)
			continue
		}
		f := s.fetchers[leaders[i].address]
		if f == nil {
			f = &fetcher{session: s, address: leaders[i].address}
			s.fetchers[f.address] = f
			s.working.Go(f.run)
		}
		p.leader, p.epoch = f, leaders[i].epoch
		f.own = append(f.own, p)
	}
	s.mu.Changed()
}

// loseLeader hands the partition back to route. A change of leader is
// routine, so only a loss that lasts is shown. The caller holds mu.
func (s *session) loseLeader(p *partition, reason error) {
	if f := p.leader; f != nil {
		f.own = slices.DeleteFunc(f.own, func(other *partition) bool { return other == p })
	}
	if !p.lost {
		p.lostAt = time.Now()
	} else if time.Since(p.lostAt) >= handoverTime && time.Since(s.shownLoss) > 50*time.Millisecond { // once for all the partitions of a broker
		s.shownLoss = time.Now()
		s.waitLocked(waitForLeader, fmt.Errorf("%s: %s", p, oneLine(reason)))
	}
	p.leader, p.lost, p.lostAgain = nil, true, p.lost
	p.requireVerification()
	s.mu.Changed()
}

// foundLeaders follows a good response. The caller holds mu.
func (s *session) foundLeaders() {
	if s.waits[waitForLeader] && !s.any(func(p *partition) bool { return p.lost && p.wanted() }) {
		s.resumeLocked(waitForLeader)
	}
}
