package kafka

import (
	"context"
	"slices"
	"time"

	"github.com/protobridge/protobridge/internal/progress"
)

const (
	// maxWait is how long a broker holds a fetch that finds nothing new.
	maxWait = 500 * time.Millisecond
	// A backlog is read a few partitions at a time, since a request for a
	// thousand costs more than the little that each could then return. All are
	// asked every sweepEvery.
	maxBehind  = 16
	sweepEvery = 100 * time.Millisecond

	// minFetch is the least that a request asks for, however far batches expand.
	minFetch = 16 << 10
	// sampleBytes is what a partition may return for one record, unless it is the response's first.
	sampleBytes = 64 << 10
	// maxResponse is where a larger response stops saving round trips worth having.
	maxResponse = 16 << 20
)

// A request is what one fetch asks for.
type request struct {
	wants    []want
	maxBytes int // on the wire
	room     int // after decompression
	wait     time.Duration
}

// A want is a partition as it stood when the request was made.
type want struct {
	*partition
	offset     int64
	epoch      int32
	wasRewinds int
	// isSample asks only for the record at offset, for this verification.
	isSample        bool
	wasVerification *progress.Verification
}

// choose waits until there is room and something to fetch. It reports false
// when the session has ended.
func (f *fetcher) choose() (request, bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for f.ctx.Err() == nil {
		var r request
		// The limit is for pauses and stuck topics, which nobody announces.
		limit, stop := context.WithTimeout(f.ctx, maxWait)
		ok := f.mu.Await(limit, func() bool {
			r = f.plan(time.Now())
			return len(r.wants) > 0
		})
		stop()
		if ok && f.ctx.Err() == nil {
			return r, true
		}
	}
	return request{}, false
}

// plan picks the partitions for the next fetch. The caller holds mu.
func (f *fetcher) plan(now time.Time) request {
	if !f.buffer.hasRoom(now) {
		return request{}
	}
	// All brokers' responses must fit the buffer together.
	r := request{room: min(f.BufferSize/max(4, len(f.fetchers)), maxResponse, max(minFetch, f.buffer.overflowShare())), wait: maxWait}
	r.maxBytes = max(minFetch, int(float64(r.room)/max(1, f.expansion)))
	var ready, behind []*partition
	for _, p := range f.own {
		if !p.positioned || !p.wanted() || now.Before(p.pausedUntil) || f.buffer.shutsOut(p.topic, now) {
			continue
		}
		if !p.verified && len(p.queue) == 0 {
			if f.advanceVerification(p) {
				ready, behind = append(ready, p), append(behind, p)
				continue
			}
		}
		switch {
		case !p.wanted():
		case len(p.queue) >= maxQueued || !p.verified || f.buffer.exceedsShare(p.topic):
			// It will want to be asked soon, unless it has been stuck for a while.
			r.wait = min(r.wait, max(time.Millisecond, now.Sub(p.queuedAt)))
		case p.end == unknown || p.next < p.end:
			behind = append(behind, p)
			fallthrough
		default:
			ready = append(ready, p)
		}
	}
	if len(behind) > 0 && now.Sub(f.swept) < sweepEvery {
		ready = behind[:min(len(behind), maxBehind)]
	} else if len(ready) > 0 {
		f.swept = now
	}
	for _, p := range ready {
		w := want{partition: p, offset: p.next, epoch: p.epoch, wasRewinds: p.rewinds, wasVerification: p.verification}
		if !p.verified {
			w.offset, w.isSample = p.verification.NextOffset()
		} else if p.end == unknown {
			r.wait = 0 // the reply tells the end, which a bounded run waits for
		}
		r.wants = append(r.wants, w)
	}
	return r
}

// toBack sends the partitions that were served to the end of the line, since a
// broker fills a response in the request's order. The caller holds mu.
func (f *fetcher) toBack(served map[*partition]bool) {
	var back []*partition
	f.own = slices.DeleteFunc(f.own, func(p *partition) bool {
		if served[p] {
			back = append(back, p)
		}
		return served[p]
	})
	f.own = append(f.own, back...)
}
