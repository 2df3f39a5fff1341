package nakadi

import (
	"context"
	"fmt"
	"net/url"
	"slices"

	"github.com/protobridge/protobridge/internal/source"
)

// unknownLag is the lag of an event type with a partition that has no count.
const unknownLag = -1

// Check implements source.Source. It creates no subscription and opens no stream.
func (s *Source) Check(ctx context.Context) ([]source.Finding, error) {
	sub, err := s.configured(ctx)
	if err != nil {
		return nil, err
	}
	lags := s.lags(ctx, sub)
	findings := make([]source.Finding, len(sub.EventTypes))
	for i, eventType := range sub.EventTypes {
		findings[i].Topic = topicOf(eventType)
		version, err := s.checkEventType(ctx, eventType)
		if err != nil {
			findings[i].Err = err
			continue
		}
		findings[i].Detail = "schema " + version
		if lag, ok := lags[eventType]; ok && lag != unknownLag {
			findings[i].Detail += fmt.Sprintf(", lag %d", lag)
		}
	}
	return findings, nil
}

// lags returns what it can learn. Run does not depend on it, so a failure is no finding.
func (s *Source) lags(ctx context.Context, sub subscription) map[string]int64 {
	if sub.ID == "" {
		listed, _ := call[list[subscription]](ctx, s.client, request{
			path:  []string{"subscriptions"},
			query: url.Values{"owning_application": {sub.Application}, "event_type": sub.EventTypes, "limit": {"1000"}},
		})
		i := slices.IndexFunc(listed.Items, func(other subscription) bool {
			return other.ConsumerGroup == sub.ConsumerGroup && slices.Equal(slices.Sorted(slices.Values(other.EventTypes)), sub.EventTypes)
		})
		if i < 0 {
			return nil
		}
		sub = listed.Items[i]
	}
	stats, _ := s.stats(ctx, sub)
	lags := map[string]int64{}
	for p, stat := range stats {
		if stat.Unconsumed == nil || lags[p.eventType] == unknownLag {
			lags[p.eventType] = unknownLag
		} else {
			lags[p.eventType] += *stat.Unconsumed
		}
	}
	return lags
}
