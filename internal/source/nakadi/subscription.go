package nakadi

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/source"
)

type subscription struct {
	ID            string   `json:"id,omitempty"`
	Application   string   `json:"owning_application"`
	ConsumerGroup string   `json:"consumer_group,omitempty"`
	EventTypes    []string `json:"event_types"`
	ReadFrom      string   `json:"read_from"`
}

// setting names where the event types come from.
func (o *Options) setting() string {
	if o.Subscription != "" {
		return "NAKADI_SUBSCRIPTION"
	}
	return "NAKADI_EVENT_TYPES"
}

// configured returns the subscription that the settings describe. It has no
// ID if they give only its event types.
func (s *Source) configured(ctx context.Context) (subscription, error) {
	o := &s.opts
	if o.Subscription != "" {
		return s.requestSubscription(ctx, request{path: []string{"subscriptions", o.Subscription}})
	}
	sub := subscription{Application: o.Application, ConsumerGroup: o.ConsumerGroup, EventTypes: o.EventTypes, ReadFrom: "begin"}
	if o.FromEnd {
		sub.ReadFrom = "end"
	}
	return sub, nil
}

// SelectTopics returns a predicate for the subscription's event types. It creates no subscription.
func (s *Source) SelectTopics(ctx context.Context) (func(source.Topic) bool, error) {
	sub, err := s.configured(ctx)
	return func(topic source.Topic) bool { return topic.ByEventID && slices.Contains(sub.EventTypes, topic.Name) }, err
}

// subscribe creates a subscription only once its event types have proved readable.
func (s *Source) subscribe(ctx context.Context) (subscription, error) {
	sub, err := s.configured(ctx)
	if err != nil {
		return sub, err
	}
	for _, eventType := range sub.EventTypes {
		if _, err := s.checkEventType(ctx, eventType); err != nil {
			return sub, err
		}
	}
	if sub.ID != "" {
		return sub, nil
	}
	body, err := json.Marshal(sub)
	if err != nil {
		return sub, err
	}
	return s.requestSubscription(ctx, request{path: []string{"subscriptions"}, post: body})
}

func (s *Source) requestSubscription(ctx context.Context, r request) (subscription, error) {
	r.setting = s.opts.setting()
	sub, err := call[subscription](ctx, s.client, r)
	if err == nil && (sub.ID == "" || len(sub.EventTypes) == 0) {
		err = s.client.foreign(r, "no subscription")
	}
	return sub, err
}

// checkEventType returns the latest schema version of a type that can be read.
func (s *Source) checkEventType(ctx context.Context, eventType string) (string, error) {
	blame := func(setting string, err error) error {
		if fault.IsRecord(err) {
			return fault.Setup(setting, "%s", err.Error())
		}
		return fmt.Errorf("event type %s: %w", eventType, err)
	}
	newest, err := s.schemas.fetch(ctx, eventType, latest)
	if err != nil {
		return "", blame(s.opts.setting(), err)
	}
	if s.opts.Reader != asWritten && s.opts.Reader != latest {
		if _, err := s.schemas.fetch(ctx, eventType, s.opts.Reader); err != nil {
			return "", blame("AVRO_READER", err)
		}
	}
	return newest.version, nil
}

// list is how Nakadi wraps every collection.
type list[Item any] struct {
	Items []Item `json:"items"`
}
