package stdout_test

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/sink"
	"github.com/protobridge/protobridge/internal/sink/sinktest"
	"github.com/protobridge/protobridge/internal/sink/stdout"
	"github.com/protobridge/protobridge/internal/source"
)

func TestConformance(t *testing.T) {
	sinktest.Run(t, func(t *testing.T) sinktest.Harness {
		var rows, letters bytes.Buffer
		return sinktest.Harness{
			Open:     func(sink.Shape) sink.Sink { return stdout.New(&rows, &letters) },
			Rows:     func(topic string) []sinktest.Row { return linesOf[sinktest.Row](t, &rows, topic) },
			Letters:  func(topic string) []sinktest.Letter { return linesOf[sinktest.Letter](t, &letters, topic) },
			Contents: func() []string { return slices.Collect(strings.Lines(rows.String() + letters.String())) },
		}
	})
}

func linesOf[T sinktest.Row | sinktest.Letter](t *testing.T, stream *bytes.Buffer, topic string) (found []T) {
	for line := range bytes.Lines(stream.Bytes()) {
		if bytes.HasPrefix(line, []byte(`{"topic":"`+topic+`",`)) {
			found = append(found, sinktest.Parse[T](t, line))
		}
	}
	return found
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 3, syscall.ENOSPC }

func TestAFailedWriteIsNotRetriedAfterHalfALine(t *testing.T) {
	batch := sinktest.Build(t, source.Topic{Name: "a"}, sinktest.Records(0, 0, 2))
	if err := stdout.New(fullDisk{}, io.Discard).Write(t.Context(), batch); !errors.Is(err, syscall.ENOSPC) || fault.IsOutage(err) {
		t.Fatalf("got %v, want the stream's error and no outage", err)
	}
}

// fullOnce takes half of the first write, as a disk that is full for a moment does.
type fullOnce struct{ bytes.Buffer }

func (f *fullOnce) Write(text []byte) (int, error) {
	if f.Len() > 0 {
		return f.Buffer.Write(text)
	}
	n, _ := f.Buffer.Write(text[:len(text)/2])
	return n, syscall.ENOSPC
}

func TestNoRowFollowsHalfALine(t *testing.T) {
	var disk fullOnce
	s := stdout.New(&disk, io.Discard)
	for range 2 {
		if err := s.Write(t.Context(), &sink.Batch{Text: []byte("[12]\n")}); !errors.Is(err, syscall.ENOSPC) {
			t.Errorf("got %v", err)
		}
	}
	if disk.String() != "[1" {
		t.Errorf("the stream holds %q", &disk)
	}
}
