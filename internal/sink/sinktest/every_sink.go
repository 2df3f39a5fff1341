package sinktest

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/protobridge/protobridge/internal/sink"
	"github.com/protobridge/protobridge/internal/source"
)

var everySink = []play{
	{"rows", func(s *story) {
		records := Records(0, 0, 100)
		s.deliver(s.start(), readings, records, 30)
		s.expect(readings, records)
	}},
	{"tombstones and null keys", func(s *story) {
		records := Records(0, 0, 4)
		records[1].Value = nil
		records[2].Key, records[2].Headers, records[2].Timestamp = nil, nil, source.NoTimestamp
		s.deliver(s.start(), readings, records, 4)
		s.expect(readings, records)
	}},
	{"dead letters", func(s *story) {
		instance := s.start()
		mixed, allBad := Spoil(Records(0, 0, 10), 0, 4, 9), Spoil(Records(0, 10, 13))
		s.deliver(instance, readings, mixed, 10)
		s.deliver(instance, readings, allBad, 10)
		s.expect(readings, mixed, allBad)
	}},
	{"large offsets with gaps", func(s *story) {
		records := slices.Concat(Records(70000, 1<<53, 1<<53+2), Records(70000, 1<<62, 1<<62+2))
		s.deliver(s.start(), readings, Spoil(records, 3), 4)
		s.expect(readings, Spoil(records, 3))
	}},
	{"empty batches", func(s *story) {
		instance := s.start()
		s.check("a batch of nothing", Deliver(s.Context(), instance, 0, &sink.Batch{Topic: orders}))
		s.expect(readings)
		s.deliver(instance, readings, Records(0, 3, 6), 3)
		s.expect(readings, Records(0, 3, 6))
	}},
	{"the batch is not kept", func(s *story) {
		instance, records := s.start(), Spoil(Records(0, 0, 10), 5)
		batch := s.buildWithProgress(instance, Spoil(Records(0, 0, 10), 5))
		s.check("Write", instance.Write(s.Context(), batch))
		clear(batch.Text)
		clear(batch.LetterText)
		clear(batch.Updates)
		batch.Reset(source.Topic{})
		if spooler, ok := instance.(sink.Spooler); ok {
			s.check("Flush", spooler.Flush(s.Context(), readings, 0))
		}
		s.expect(readings, records)
	}},
	{"cancellation", func(s *story) {
		instance, records := s.start(), Spoil(Records(0, 0, 20), 3)
		ended, cancel := context.WithCancel(s.Context())
		cancel()
		if err := Deliver(ended, instance, 0, Build(s, readings, records)); err == nil {
			s.expect(readings, records) // success is allowed, if it is true
		}
		s.deliver(instance, readings, records, 7)
		s.expectRepeated(readings, records)
	}},
	{"close and open again", func(s *story) {
		first := s.Open(shape)
		s.check("Prepare", first.Prepare(s.Context()))
		s.check("Prepare again", first.Prepare(s.Context()))
		s.deliver(first, readings, Records(0, 0, 5), 5)
		s.check("Close", first.Close())
		s.expect(readings, Records(0, 0, 5))
		s.deliver(s.start(), readings, Records(0, 5, 9), 5)
		s.expect(readings, Records(0, 0, 9))
	}},
	{"concurrent partitions", func(s *story) {
		instance, partitions := s.start(), make([][]source.Record, 6)
		together(len(partitions), func(p int) {
			partitions[p] = Spoil(Records(int32(p), 0, 40), p)
			for chunk := range slices.Chunk(partitions[p], 20) {
				s.deliver(instance, readings, chunk, 10)
			}
		})
		s.expect(readings, partitions...)
	}},
	{"several partitions in a batch", func(s *story) {
		instance := s.start()
		if _, ok := instance.(sink.Spooler); ok {
			return // its batches hold one partition
		}
		records := Spoil(slices.Concat(Records(2, 0, 5), Records(0, 0, 5)), 1, 7)
		s.deliver(instance, readings, records, len(records))
		s.expect(readings, records)
	}},
	{"awkward topic names and ids", func(s *story) {
		long := strings.Repeat("long-name.", 20)
		names := []string{
			"a.b", "a-b", "A.B", "select", "9lives", "_hidden", ".dot", "_log", "_dead_letters",
			"protobridge_tables", long + "1", long + "2",
		}
		ids := []string{"-_", "../..", `it's "a" \ b; --`, "%2F ü?#*", "..", strings.Repeat("é/", 150)}
		instance, topics := s.start(), make([]source.Topic, len(names))
		for i, name := range names {
			topics[i] = source.Topic{Name: name, ID: ids[i%len(ids)]}
			if i >= len(ids) {
				topics[i].ID += fmt.Sprint(i)
			}
			s.deliver(instance, topics[i], Spoil(Records(0, int64(i), int64(i)+2), 1), 2)
		}
		for i, topic := range topics {
			s.expect(topic, Spoil(Records(0, int64(i), int64(i)+2), 1))
		}
	}},
	{"events", func(s *story) {
		events := Spoil(Events(1, 0, 20), 2, 11)
		s.deliver(s.start(), orders, events[:15], 5)
		s.expect(orders, events[:15])
		s.deliver(s.start(), orders, events[10:], 4)
		s.expectRepeated(orders, events)
	}},
	{"the same records again", func(s *story) {
		instance, records := s.start(), Spoil(Records(0, 0, 10), 2)
		s.deliver(instance, readings, records, 10)
		s.deliver(instance, readings, records, 10)
		s.expectRepeated(readings, records)
	}},
	{"Check writes nothing", func(s *story) {
		before := s.Contents()
		instance := s.Open(shape)
		s.check("Check", instance.Check(s.Context()))
		s.check("Close", instance.Close())
		if after := s.Contents(); !slices.Equal(before, after) {
			s.Errorf("the destination held %q before Check and %q after it", before, after)
		}
		s.deliver(s.start(), readings, Records(0, 0, 1), 1)
		if slices.Equal(before, s.Contents()) {
			s.Error("Harness.Contents does not show a write")
		}
	}},
}
