package registry

import (
	"context"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/protobridge/protobridge/internal/decode"
)

// A pacer keeps requests to the configured rate, and shares it equally among
// the topics that wait. A request's topic is decode.TopicOf its context.
type pacer struct {
	limiter *rate.Limiter
	shares  sync.Map // of *share, by topic name
}

// A share is one topic's part of the rate.
type share struct {
	// turn lets one request at a time wait at the limiter, which serves in
	// order of arrival. Topics thus take turns, whatever their partition count.
	turn chan struct{}
	// lagRetries is the allowance for asking again after a 404, so that a
	// flood of unknown ids does not pause at each of them.
	lagRetries *rate.Limiter
}

func newPacer(requestsPerSecond float64) *pacer {
	return &pacer{limiter: rate.NewLimiter(rate.Limit(requestsPerSecond), int(min(max(requestsPerSecond, 1), 1e6)))}
}

func (p *pacer) getShare(ctx context.Context) *share {
	topic := decode.TopicOf(ctx)
	found, ok := p.shares.Load(topic)
	if !ok {
		found, _ = p.shares.LoadOrStore(topic, &share{turn: make(chan struct{}, 1), lagRetries: rate.NewLimiter(rate.Every(10*time.Second), 4)})
	}
	return found.(*share)
}

// waitForTurn returns when one request may be sent.
func (p *pacer) waitForTurn(ctx context.Context) error {
	turn := p.getShare(ctx).turn
	select {
	case turn <- struct{}{}:
		defer func() { <-turn }()
		return p.limiter.Wait(ctx)
	case <-ctx.Done():
		return ctx.Err()
	}
}
