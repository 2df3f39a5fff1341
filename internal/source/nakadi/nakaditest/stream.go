package nakaditest

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"time"
)

const streamIDHeader = "X-Nakadi-StreamId"

// speedUp shortens the flush timeout, so that tests see keep-alives soon.
const speedUp = 20

type stream struct {
	id                         string
	batchLimit, maxUncommitted int
	flushTimeout               time.Duration
	sent                       map[Cursor]int // how many events each cursor covers
	lastSent                   map[*position]time.Time
	ended                      bool
}

// EndStreams ends the open streams in good order, as the stream timeout does.
func (s *Server) EndStreams() {
	defer s.lock()()
	for _, sub := range s.subscriptions {
		if sub.open != nil {
			sub.open.ended = true
		}
	}
}

func (s *Server) stream(sub *subscription, r *http.Request) (int, any) {
	parameter := func(name string, otherwise int) int {
		if n, err := strconv.Atoi(r.FormValue(name)); err == nil {
			return n
		}
		return otherwise
	}
	st := &stream{
		batchLimit: parameter("batch_limit", 1), maxUncommitted: parameter("max_uncommitted_events", 10),
		flushTimeout: time.Duration(parameter("batch_flush_timeout", 30)) * time.Second / speedUp,
		sent:         map[Cursor]int{}, lastSent: map[*position]time.Time{},
	}
	switch {
	case r.Header.Get("Accept") != "application/avro-binary":
		return http.StatusNotAcceptable, "Nakadi would send JSON"
	case parameter("commit_timeout", 60) > 60:
		return http.StatusUnprocessableEntity, "commit_timeout is above the maximum"
	case sub.open != nil:
		return http.StatusConflict, "no free slots"
	}
	if sub.streams == 0 {
		s.initialize(sub)
	}
	for _, p := range sub.positions {
		p.sent = p.committed
	}
	sub.streams++
	st.id, sub.open = fmt.Sprintf("stream-%d", sub.streams), st
	return http.StatusOK, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { s.send(w, r, sub, st) })
}

func (s *Server) initialize(sub *subscription) {
	for _, name := range sub.EventTypes {
		for i, events := range s.types[name].partitions {
			p := &position{eventType: name, partition: i}
			if sub.ReadFrom == "end" {
				p.committed = len(events)
			}
			sub.positions = append(sub.positions, p)
		}
	}
}

func (s *Server) send(w http.ResponseWriter, r *http.Request, sub *subscription, st *stream) {
	defer func() {
		defer s.lock()()
		sub.open = nil
	}()
	w.Header().Set(streamIDHeader, st.id)
	w.Header().Set("Content-Type", "application/x-json-stream")
	splits := rand.New(rand.NewPCG(1, 2))
	write := func(data []byte) {
		// A failed write ends the request's context, and with it the stream.
		_, _ = w.Write(data)
		_ = http.NewResponseController(w).Flush()
	}
	for write(nil); r.Context().Err() == nil; {
		batches, cut, ended := s.due(sub, st)
		for _, b := range batches {
			data := b.Encode()
			if cut && len(b.Events) > 0 {
				write(data[:len(data)*2/3])
				panic(http.ErrAbortHandler)
			}
			split := splits.IntN(len(data))
			write(data[:split])
			write(data[split:])
		}
		if ended {
			return
		}
		if len(batches) == 0 {
			time.Sleep(2 * time.Millisecond)
		}
	}
}

// due returns at most one batch for each partition.
func (s *Server) due(sub *subscription, st *stream) (batches []Batch, cut, ended bool) {
	defer s.lock()()
	room := st.maxUncommitted
	for _, p := range sub.positions {
		room -= p.sent - p.committed
	}
	for _, p := range sub.positions {
		events := s.types[p.eventType].partitions[p.partition][p.sent:]
		events = events[:min(len(events), st.batchLimit, room)]
		if len(events) < st.batchLimit && time.Since(st.lastSent[p]) < st.flushTimeout {
			continue
		}
		p.sent, room = p.sent+len(events), room-len(events)
		b := Batch{Version: s.batchVersion, Events: events, Cursor: Cursor{
			Partition: strconv.Itoa(p.partition), EventType: p.eventType,
			Offset: fmt.Sprintf("001-0001-%018d", p.sent-1), Token: fmt.Sprintf("%s-%d", st.id, len(st.sent)),
		}}
		if len(st.lastSent) == 0 {
			b.Info = "Stream started"
		}
		if len(events) == 0 {
			s.keepAlives++
		} else if s.cutNext {
			cut, s.cutNext = true, false
		}
		st.sent[b.Cursor], st.lastSent[p] = p.sent, time.Now()
		batches = append(batches, b)
	}
	return batches, cut, st.ended
}
