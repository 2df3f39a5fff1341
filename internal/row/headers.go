package row

import (
	"bytes"
	"slices"
	"unicode/utf8"

	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/jsonout"
	"github.com/protobridge/protobridge/internal/source"
)

// headerWriter writes headers as an object, sorted by name. Sorting brings
// repeated names together without a map or quadratic time.
type headerWriter struct {
	sorted []source.Header
}

func (w *headerWriter) append(text []byte, headers []source.Header) []byte {
	if len(headers) == 0 {
		return append(text, '{', '}')
	}
	w.sorted = w.sorted[:0]
	for _, h := range headers {
		if string(h.Name) == decode.ValueSchemaHeader || string(h.Name) == decode.KeySchemaHeader {
			continue
		}
		if !utf8.Valid(h.Name) {
			h.Name = bytes.ToValidUTF8(h.Name, []byte("\uFFFD"))
		}
		w.sorted = append(w.sorted, h)
	}
	slices.SortStableFunc(w.sorted, func(a, b source.Header) int { return bytes.Compare(a.Name, b.Name) })

	text = append(text, '{')
	for rest := w.sorted; len(rest) > 0; {
		n := 1
		for n < len(rest) && bytes.Equal(rest[n].Name, rest[0].Name) {
			n++
		}
		text, _ = jsonout.String(text, rest[0].Name)
		text = appendValues(append(text, ':'), rest[:n])
		if rest = rest[n:]; len(rest) > 0 {
			text = append(text, ',')
		}
	}
	return append(text, '}')
}

func appendValues(text []byte, sameName []source.Header) []byte {
	if len(sameName) == 1 {
		return jsonout.Plain(text, sameName[0].Value)
	}
	separator := byte('[')
	for _, h := range sameName {
		text, separator = jsonout.Plain(append(text, separator), h.Value), ','
	}
	return append(text, ']')
}
