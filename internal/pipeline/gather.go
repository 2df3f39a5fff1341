package pipeline

import (
	"slices"

	"github.com/protobridge/protobridge/internal/sink"
	"github.com/protobridge/protobridge/internal/source"
)

// Rough sizes of the structs around the bytes, for the count of memory.
const (
	chunkOverhead  = 256
	recordOverhead = 192
	headerOverhead = 48
)

// keep copies a chunk with its records, and returns the memory that takes.
// The records stay because a row that the sink refuses becomes a dead letter;
// they are copied because one kept record would pin a whole fetch.
func keep(chunk *sink.Batch) (*sink.Batch, int) {
	kept := join([]*sink.Batch{chunk})
	pointers := make([]**source.Record, 0, len(kept.Rows)+len(kept.Letters))
	for i := range kept.Rows {
		pointers = append(pointers, &kept.Rows[i].Record)
	}
	for i := range kept.Letters {
		pointers = append(pointers, &kept.Letters[i].Record)
	}
	rawSize, size := 0, chunkOverhead+len(kept.Text)+len(kept.LetterText)
	for _, record := range pointers {
		rawSize += (*record).Size()
		size += recordOverhead + headerOverhead*len((*record).Headers)
	}

	raw := make([]byte, 0, rawSize)
	own := func(data []byte) []byte {
		if data == nil {
			return nil
		}
		raw = append(raw, data...)
		return raw[len(raw)-len(data):]
	}
	records := make([]source.Record, len(pointers))
	for i, pointer := range pointers {
		r := &records[i]
		*r, *pointer = **pointer, r
		r.Key, r.Value, r.Headers = own(r.Key), own(r.Value), slices.Clone(r.Headers)
		for j, h := range r.Headers {
			r.Headers[j] = source.Header{Name: own(h.Name), Value: own(h.Value)}
		}
		if r.Event != nil {
			r.Event = &source.Event{ID: r.Event.ID, SchemaVersion: r.Event.SchemaVersion, Metadata: slices.Clone(r.Event.Metadata)}
			size += len(r.Event.Metadata)
		}
	}
	return kept, size + rawSize
}

// join copies chunks of one topic into one batch, which shares their records.
// It clears the slice as it goes, so that their memory can be freed.
func join(chunks []*sink.Batch) *sink.Batch {
	var rows, text int
	for _, chunk := range chunks {
		rows, text = rows+len(chunk.Rows), text+len(chunk.Text)
	}
	batch := &sink.Batch{Topic: chunks[0].Topic, Rows: make([]sink.Row, 0, rows), Text: make([]byte, 0, text)}
	updateIndexes := map[int32]int{}
	for _, chunk := range chunks {
		for _, update := range chunk.Updates {
			if index, ok := updateIndexes[update.Partition]; ok {
				batch.Updates[index].New = update.New
			} else {
				updateIndexes[update.Partition], batch.Updates = len(batch.Updates), append(batch.Updates, update)
			}
		}
		for _, r := range chunk.Rows {
			for _, span := range [...]*sink.Span{&r.Line, &r.Key, &r.Headers, &r.Value, &r.CloudEvent} {
				shift(span, len(batch.Text))
			}
			batch.Rows = append(batch.Rows, r)
		}
		for _, letter := range chunk.Letters {
			shift(&letter.Line, len(batch.LetterText))
			batch.Letters = append(batch.Letters, letter)
		}
		batch.Text = append(batch.Text, chunk.Text...)
		batch.LetterText = append(batch.LetterText, chunk.LetterText...)
	}
	clear(chunks)
	return batch
}

// shift leaves an empty span at zero, as a sink may compare it with that.
func shift(span *sink.Span, by int) {
	if span.End > span.Start {
		span.Start += uint32(by)
		span.End += uint32(by)
	}
}
