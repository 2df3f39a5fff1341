package sinktest

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/sink"
	"github.com/protobridge/protobridge/internal/source"
)

var exactlyOnce = []play{
	{"replay with other batch boundaries", func(s *story) {
		records := Spoil(Records(0, 0, 60), 7, 39, 40)
		s.deliver(s.start(), readings, records[:40], 20)
		s.deliver(s.start(), readings, records, 17)
		s.expect(readings, records)
	}},
	{"backfill of older offsets", func(s *story) {
		instance, records := s.start(), Spoil(Records(0, 0, 60), 5, 25, 35, 45)
		s.deliver(instance, readings, records[20:30], 10)
		s.deliver(instance, readings, records[40:50], 10)
		s.deliver(s.start(), readings, records, 60)
		s.expect(readings, records)
	}},
	{"a killed writer", func(s *story) {
		killed, records := s.start(), Spoil(Records(0, 0, 40), 3, 13, 33)
		s.deliver(killed, readings, records[:10], 10)
		s.check("Write", killed.Write(s.Context(), s.buildWithProgress(killed, records[10:20])))
		s.deliver(s.start(), readings, records[5:], 15)
		s.expect(readings, records)
	}},
	{"a frozen member wakes", func(s *story) {
		frozen, records := s.start(), Spoil(Records(0, 0, 50), 3, 13, 23, 43)
		s.deliver(frozen, readings, records[:10], 10)
		s.check("Write", frozen.Write(s.Context(), s.buildWithProgress(frozen, records[10:30])))
		s.deliver(s.start(), readings, records[10:20], 10)
		if spooler, ok := frozen.(sink.Spooler); ok {
			if err := spooler.Flush(s.Context(), readings, 0); !errors.Is(err, source.ErrReplay) {
				s.Errorf("Flush of records that another writer stored first: %v, want ErrReplay", err)
			}
		}
		s.deliver(frozen, readings, records[10:], 25)
		s.expect(readings, records)
	}},
	{"a partition moves away and back", func(s *story) {
		a, b, records := s.start(), s.start(), Spoil(Records(0, 0, 30), 15)
		s.deliver(a, readings, records[:10], 10)
		s.deliver(b, readings, records[10:20], 10)
		s.deliver(a, readings, records[12:], 10)
		s.expect(readings, records)
	}},
	{"two racing instances", func(s *story) {
		instances, records := []sink.Sink{s.start(), s.start()}, Spoil(Records(0, 0, 120), 0, 50, 119)
		together(2, func(i int) {
			for chunk := range slices.Chunk(records, 15+i*8) {
				s.deliver(instances[i], readings, chunk, 12)
			}
		})
		s.expect(readings, records)
	}},
	{"a re-created topic", func(s *story) {
		instance, again := s.start(), source.Topic{Name: readings.Name, ID: "Zm9yIHRoZSAybmQgdGltZQ"}
		before, after := Spoil(Records(0, 0, 10), 1, 2), Spoil(Records(0, 0, 15), 2, 3)
		s.deliver(instance, readings, before, 10)
		s.deliver(instance, again, after, 10)
		s.deliver(s.start(), again, after, 15)
		s.compare(append(s.written(readings, before), s.written(again, after)...), s.stored(readings.Name))
	}},
	// PROTOBRIDGE_TOPIC_EPOCH gives all topics one id.
	{"topics that share an id", func(s *story) {
		instance, twin := s.start(), source.Topic{Name: "prod.twin", ID: readings.ID}
		records, others := Spoil(Records(0, 0, 4), 0, 1), Spoil(Records(0, 0, 4), 1, 2)
		s.deliver(instance, readings, records, 4)
		s.deliver(instance, twin, others, 4)
		s.expect(readings, records)
		s.expect(twin, others)
	}},
	{"a shape mismatch", func(s *story) {
		s.deliver(s.start(), readings, Records(0, 0, 5), 5)
		changed := s.startWith(sink.Shape{"TIMESTAMP_MODE": "UNIX", "FIELD_NAMES": "proto"})
		for _, topic := range []source.Topic{readings, {Name: readings.Name, ID: "re-created"}} {
			err := Deliver(s.Context(), changed, 1, Build(s, topic, Records(1, 0, 5)))
			if !fault.IsSetup(err) {
				s.Fatalf("writing with other settings: %v, want a wrong set-up", err)
			}
			for _, word := range []string{"TIMESTAMP_MODE", "GOOGLE", "UNIX"} {
				if !strings.Contains(err.Error(), word) {
					s.Errorf("%q does not name %s", err, word)
				}
			}
		}
		s.expect(readings, Records(0, 0, 5))

		other := source.Topic{Name: "prod.other", ID: "other"}
		s.deliver(changed, other, Records(0, 0, 2), 2)
		s.expect(other, Records(0, 0, 2))

		laterRelease := s.startWith(sink.Shape{"TIMESTAMP_MODE": "GOOGLE", "NEW_SETTING": "on"})
		s.deliver(laterRelease, readings, Records(0, 5, 8), 3)
		s.expect(readings, Records(0, 0, 8))
	}},
	{"shapes are listed before any write", func(s *story) {
		expect := func(want map[string]sink.Shape) {
			instance := s.Open(nil).(sink.ShapeStore)
			s.check("Check", instance.Check(s.Context()))
			got, err := instance.Shapes(s.Context())
			s.check("Shapes", errors.Join(err, instance.Close()))
			if !maps.EqualFunc(got, want, maps.Equal) {
				s.Errorf("Shapes: %v, want %v", got, want)
			}
		}
		expect(nil)
		other, hidden := sink.Shape{"TIMESTAMP_MODE": "UNIX"}, source.Topic{Name: "_Audit.", ID: "audit"}
		first := s.start()
		expect(nil)
		s.deliver(first, readings, Records(0, 0, 1), 1)
		s.deliver(s.startWith(other), hidden, Records(0, 0, 1), 1)
		expect(map[string]sink.Shape{readings.Name: shape, hidden.Name: other})
	}},
	{"a row, then a letter", func(s *story) {
		s.deliver(s.start(), readings, Records(0, 0, 5), 5)
		s.deliver(s.start(), readings, Spoil(Records(0, 0, 7)), 7)
		s.expect(readings, Records(0, 0, 5), Spoil(Records(0, 5, 7)))
	}},
	// The letter may stay until a redrive, or give way to the row at once.
	{"a letter, then a row", func(s *story) {
		s.deliver(s.start(), readings, Spoil(Records(0, 0, 5)), 5)
		s.deliver(s.start(), readings, Records(0, 0, 7), 7)
		if len(s.Letters(readings.Name)) == 0 {
			s.expect(readings, Records(0, 0, 7))
		} else {
			s.expect(readings, Spoil(Records(0, 0, 5)), Records(0, 5, 7))
		}
	}},
}
