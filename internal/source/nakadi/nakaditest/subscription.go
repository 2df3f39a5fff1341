package nakaditest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
)

type subscription struct {
	ID            string   `json:"id"`
	Application   string   `json:"owning_application"`
	ConsumerGroup string   `json:"consumer_group"`
	EventTypes    []string `json:"event_types"`
	ReadFrom      string   `json:"read_from"`

	positions []*position // nil until the first stream, as in Nakadi
	streams   int
	open      *stream
}

// A position counts the events of a partition from its start.
type position struct {
	eventType       string
	partition       int
	committed, sent int
}

// AddSubscription creates a subscription that reads from the beginning, and returns its id.
func (s *Server) AddSubscription(eventTypes ...string) string {
	defer s.lock()()
	return s.add(&subscription{Application: "other", EventTypes: eventTypes, ReadFrom: "begin"}).ID
}

func (s *Server) add(sub *subscription) *subscription {
	sub.ID = fmt.Sprintf("00000000-0000-4000-8000-%012d", len(s.subscriptions)+1)
	s.subscriptions = append(s.subscriptions, sub)
	return sub
}

// Subscriptions counts the subscriptions.
func (s *Server) Subscriptions() int {
	defer s.lock()()
	return len(s.subscriptions)
}

// Committed counts the events that lie before the committed cursors.
func (s *Server) Committed() (events int) {
	defer s.lock()()
	for _, sub := range s.subscriptions {
		for _, p := range sub.positions {
			events += p.committed
		}
	}
	return events
}

func (s *Server) subscribe(r *http.Request) (int, any) {
	sub := &subscription{ConsumerGroup: "default", ReadFrom: "end"}
	if err := json.NewDecoder(r.Body).Decode(sub); err != nil || sub.Application == "" || len(sub.EventTypes) == 0 {
		return http.StatusBadRequest, "not a subscription"
	}
	if slices.ContainsFunc(sub.EventTypes, func(name string) bool { return s.types[name] == nil }) {
		return http.StatusUnprocessableEntity, "unknown event type"
	}
	slices.Sort(sub.EventTypes)
	for _, old := range s.subscriptions {
		if old.Application == sub.Application && old.ConsumerGroup == sub.ConsumerGroup && slices.Equal(old.EventTypes, sub.EventTypes) {
			return http.StatusOK, old
		}
	}
	return http.StatusCreated, s.add(sub)
}

func (s *Server) list(r *http.Request) (int, any) {
	return http.StatusOK, items(slices.DeleteFunc(slices.Clone(s.subscriptions), func(sub *subscription) bool {
		return sub.Application != cmp.Or(r.FormValue("owning_application"), sub.Application)
	}))
}

func (s *Server) inSubscription(handle func(*subscription, *http.Request) (int, any)) handler {
	return func(r *http.Request) (int, any) {
		for _, sub := range s.subscriptions {
			if sub.ID == r.PathValue("id") {
				return handle(sub, r)
			}
		}
		return http.StatusNotFound, "no such subscription"
	}
}

func describe(sub *subscription, _ *http.Request) (int, any) { return http.StatusOK, sub }

func (s *Server) stats(sub *subscription, _ *http.Request) (int, any) {
	var types []map[string]any
	for _, name := range sub.EventTypes {
		var partitions []map[string]any
		for i, events := range s.types[name].partitions {
			stats := map[string]any{"partition": strconv.Itoa(i)}
			if p := sub.position(name, strconv.Itoa(i)); p != nil {
				stats["unconsumed_events"] = len(events) - p.committed
			}
			if sub.open != nil {
				stats["stream_id"] = sub.open.id
			}
			partitions = append(partitions, stats)
		}
		types = append(types, map[string]any{"event_type": name, "partitions": partitions})
	}
	return http.StatusOK, items(types)
}

func (sub *subscription) position(eventType, partition string) *position {
	for _, p := range sub.positions {
		if p.eventType == eventType && strconv.Itoa(p.partition) == partition {
			return p
		}
	}
	return nil
}

// commit takes only cursors that the open stream has sent.
func commit(sub *subscription, r *http.Request) (int, any) {
	var body struct{ Items []Cursor }
	if err := json.NewDecoder(r.Body).Decode(&body); err != nil || len(body.Items) == 0 || r.Header.Get("Content-Type") != "application/json" {
		return http.StatusBadRequest, "no cursors"
	}
	if sub.open == nil || sub.open.id != r.Header.Get(streamIDHeader) {
		return http.StatusUnprocessableEntity, "no session with that stream id"
	}
	if slices.ContainsFunc(body.Items, func(c Cursor) bool { return sub.open.sent[c] == 0 }) {
		return http.StatusUnprocessableEntity, "the stream did not send that cursor"
	}
	var results []map[string]any
	outdated := false
	for _, c := range body.Items {
		p, result := sub.position(c.EventType, c.Partition), "committed"
		if sub.open.sent[c] <= p.committed {
			result, outdated = "outdated", true
		}
		p.committed = max(p.committed, sub.open.sent[c])
		results = append(results, map[string]any{"cursor": c, "result": result})
	}
	if outdated {
		return http.StatusOK, items(results)
	}
	return http.StatusNoContent, nil
}
