package pipeline

import (
	"context"

	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/monitor"
	"github.com/protobridge/protobridge/internal/row"
	"github.com/protobridge/protobridge/internal/sink"
	"github.com/protobridge/protobridge/internal/source"
)

// Redriven is the outcome of a redrive.
type Redriven struct {
	Total int // selected dead letters at the start
	Rows  int // dead letters that are rows now
	// Left counts those that stay, by today's cause, and Examples has an error for each cause.
	Left     map[fault.Cause]int
	Examples map[fault.Cause]string
}

// RedriveOptions say which dead letters Redrive converts.
type RedriveOptions struct {
	// IsSelected reports whether a topic's dead letters belong to this deployment. Others are neither converted nor counted.
	IsSelected func(source.Topic) bool
	// DryRun converts and counts, but stores no row.
	DryRun bool
	// Progress is called with the number of selected dead letters processed so far, and their total.
	Progress func(done, total int)
}

// listSelected is store.Letters for the pages of the selected topics.
func (o *RedriveOptions) listSelected(ctx context.Context, store sink.LetterStore, visit func([][]byte, sink.Replace) error) error {
	return store.Letters(ctx, func(lines [][]byte, replace sink.Replace) error {
		topic, _, err := row.ParseLetter(lines[0]) // a page holds one topic
		if err != nil || !o.IsSelected(topic) {
			return err
		}
		return visit(lines, replace)
	})
}

// Redrive converts the store's selected dead letters again.
func (p *Pipeline) Redrive(ctx context.Context, store sink.LetterStore, opts RedriveOptions) (Redriven, error) {
	var result Redriven
	if err := p.Monitor.Retry(ctx, monitor.Sink, func() error {
		result.Total = 0
		return opts.listSelected(ctx, store, func(lines [][]byte, _ sink.Replace) error {
			result.Total += len(lines)
			return nil
		})
	}); err != nil {
		return result, err
	}
	seen := 0
	page := func(lines [][]byte, replace sink.Replace) error {
		written, err := p.redrivePage(ctx, lines, func(ctx context.Context, batch *sink.Batch) error {
			for _, letter := range batch.Letters {
				result.Examples[letter.Cause] = letter.Error
			}
			if len(batch.Rows) == 0 || opts.DryRun {
				return nil
			}
			return replace(ctx, &sink.Batch{Topic: batch.Topic, Rows: batch.Rows, Text: batch.Text})
		})
		result.Rows += written.rows + written.tombstones
		for cause, n := range written.letters {
			result.Left[cause] += n
		}
		seen += len(lines)
		opts.Progress(seen, result.Total)
		return err
	}
	err := p.Monitor.Retry(ctx, monitor.Sink, func() error {
		// After an outage the listing starts over, with the letters that were left.
		if opts.DryRun {
			result.Rows = 0
		}
		result.Left, result.Examples, seen = map[fault.Cause]int{}, map[fault.Cause]string{}, result.Rows
		return opts.listSelected(ctx, store, page)
	})
	return result, err
}

func (p *Pipeline) redrivePage(ctx context.Context, lines [][]byte, write sink.Replace) (written tally, err error) {
	var topic source.Topic
	records := make([]source.Record, len(lines))
	for i, line := range lines {
		if topic, records[i], err = row.ParseLetter(line); err != nil {
			return written, err
		}
	}
	writer := p.Format.NewWriter(topic, p.Resolver.Lookup(topic))
	for batch := new(sink.Batch); len(records) > 0; {
		batch.Reset(topic)
		n, err := p.fill(ctx, writer, batch, records, p.BufferSize)
		if err != nil {
			return written, err
		}
		records = records[n:]
		more, err := p.store(ctx, batch, write)
		if err != nil {
			return written, err
		}
		written.add(more)
	}
	return written, nil
}
