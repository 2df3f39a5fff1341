package sinktest

import (
	"context"
	"errors"
	"slices"

	"github.com/protobridge/protobridge/internal/row"
	"github.com/protobridge/protobridge/internal/sink"
	"github.com/protobridge/protobridge/internal/source"
)

var redrives = []play{
	{"redrive of nothing", func(s *story) {
		s.expectListed(0)
		s.deliver(s.start(), readings, Records(0, 0, 3), 3)
		s.expectListed(0)
	}},
	{"redrive twice", func(s *story) {
		writer, again := s.start(), source.Topic{Name: readings.Name, ID: "re-created"}
		s.deliver(writer, readings, Spoil(Records(0, 0, 10), 1, 2, 9), 4)
		s.deliver(writer, readings, Spoil(Records(1, 0, 3)), 3)
		s.deliver(writer, again, Spoil(Records(0, 0, 2), 1), 2)
		s.deliver(writer, orders, Spoil(Events(0, 0, 4), 0, 3), 4)
		s.expectListed(9)
		for range 2 {
			s.redrive(s.start(), all)
			s.compare(append(s.written(readings, Records(0, 0, 10), Records(1, 0, 3)), s.written(again, Records(0, 0, 2))...), s.stored(readings.Name))
			s.expect(orders, Events(0, 0, 4))
			s.expectListed(0)
		}
	}},
	{"redrive in part", func(s *story) {
		s.deliver(s.start(), readings, Spoil(Records(0, 0, 6)), 6)
		s.redrive(s.start(), func(r source.Record) bool { return r.Offset%2 == 0 })
		s.expect(readings, Spoil(Records(0, 0, 6), 1, 3, 5))
		s.expectListed(3)
		s.redrive(s.start(), func(r source.Record) bool { return r.Offset == 3 })
		s.expect(readings, Spoil(Records(0, 0, 6), 1, 5))
		s.expectListed(2)
	}},
	{"replace repeated and in pieces", func(s *story) {
		s.deliver(s.start(), readings, Spoil(Records(0, 0, 6)), 6)
		s.check("Letters", s.start().(sink.LetterStore).Letters(s.Context(), func(lines [][]byte, replace sink.Replace) error {
			some := s.mended(lines, func(r source.Record) bool { return r.Offset < 2 })
			most := s.mended(lines, func(r source.Record) bool { return r.Offset < 5 })
			return errors.Join(replace(s.Context(), some), replace(s.Context(), some), replace(s.Context(), most))
		}))
		s.expect(readings, Spoil(Records(0, 0, 6), 5))
	}},
	{"redrive overtaken by another", func(s *story) {
		s.deliver(s.start(), readings, Spoil(Records(0, 0, 6)), 6)
		slow, quick := s.start().(sink.LetterStore), s.start()
		s.check("Letters", slow.Letters(s.Context(), func(lines [][]byte, replace sink.Replace) error {
			s.redrive(quick, func(r source.Record) bool { return r.Offset < 3 })
			return replace(s.Context(), s.mended(lines, func(r source.Record) bool { return r.Offset > 0 && r.Offset < 5 }))
		}))
		s.expect(readings, Spoil(Records(0, 0, 6), 5))
	}},
	{"redrives race beside a writer", func(s *story) {
		instances := []sink.Sink{s.start(), s.start(), s.start()}
		for chunk := range slices.Chunk(Spoil(Records(0, 0, 20)), 5) {
			s.deliver(instances[0], readings, chunk, 5)
		}
		together(3, func(i int) {
			if i > 0 {
				s.redrive(instances[i], all)
				return
			}
			for chunk := range slices.Chunk(Records(0, 20, 40), 5) {
				s.deliver(instances[0], readings, chunk, 5)
			}
		})
		s.expect(readings, Records(0, 0, 40))
	}},
	{"replay after a redrive", func(s *story) {
		writer, records := s.start(), Spoil(Records(0, 0, 6), 1, 4)
		s.deliver(writer, readings, records, 6)
		s.redrive(s.start(), all)
		s.deliver(writer, readings, records, 4)
		s.expect(readings, Records(0, 0, 6))
		s.expectListed(0)
	}},
	{"a failed redrive stops the listing", func(s *story) {
		s.deliver(s.start(), readings, Spoil(Records(0, 0, 2)), 2)
		failure := errors.New("the registry is gone")
		err := s.start().(sink.LetterStore).Letters(s.Context(), func([][]byte, sink.Replace) error { return failure })
		if !errors.Is(err, failure) {
			s.Errorf("Letters: %v, want the error of its callback", err)
		}
		s.expect(readings, Spoil(Records(0, 0, 2)))
	}},
}

func all(source.Record) bool { return true }

// redrive replaces the chosen letters with rows.
func (s *story) redrive(store sink.Sink, choose func(source.Record) bool) {
	s.Helper()
	s.check("redrive", store.(sink.LetterStore).Letters(s.Context(), func(lines [][]byte, replace sink.Replace) error {
		return replace(s.Context(), s.mended(lines, choose))
	}))
}

// mended returns rows for the chosen letters of a page.
func (s *story) mended(lines [][]byte, choose func(source.Record) bool) *sink.Batch {
	s.Helper()
	var page source.Topic
	var records []source.Record
	for i, line := range lines {
		topic, record, err := row.ParseLetter(line)
		s.check("a listed letter", err)
		if i > 0 && topic != page {
			s.Errorf("one page holds letters of %v and %v", page, topic)
		}
		if page = topic; choose(record) {
			records = append(records, Mend(record))
		}
	}
	return Build(s, page, records)
}

// CountDeadLetters returns how many dead letters the store lists.
func CountDeadLetters(ctx context.Context, store sink.LetterStore) (count int64, err error) {
	err = store.Letters(ctx, func(lines [][]byte, _ sink.Replace) error {
		count += int64(len(lines))
		return nil
	})
	return count, err
}

// expectListed checks how many dead letters Letters passes.
func (s *story) expectListed(want int64) {
	s.Helper()
	listed, err := CountDeadLetters(s.Context(), s.start().(sink.LetterStore))
	s.check("Letters", err)
	if listed != want {
		s.Errorf("%d dead letters are listed, want %d", listed, want)
	}
}
