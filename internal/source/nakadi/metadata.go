package nakadi

import (
	"bytes"
	"slices"
	"strings"
	"unicode"

	"github.com/protobridge/protobridge/internal/avro"
	"github.com/protobridge/protobridge/internal/jsonout"
	"github.com/protobridge/protobridge/internal/timestamps"
)

// badMetadata starts what stands in for metadata that cannot be written as
// JSON. It makes the event a dead letter, which keeps the bytes.
const badMetadata = `{"@error":`

// maxEID is far more than a UUID needs, and fits any sink's index.
const maxEID = 128

// A section is consecutive fields of the metadata that tend to change together.
type section struct {
	plan     *avro.Plan
	identity []part // its fields, as far as the last that has a role
}

const maxSections = 3

// newSections cuts the metadata before two of its fields.
func newSections(record *avro.Schema, fields []part, mode timestamps.Mode, first, second int) (sections []section, err error) {
	cuts := slices.Compact([]int{0, min(first, second), max(first, second), len(fields)})
	for i, to := range cuts[1:] {
		s := section{identity: fields[cuts[i]:to]}
		for len(s.identity) > 0 && s.identity[len(s.identity)-1].role == ignored {
			s.identity = s.identity[:len(s.identity)-1]
		}
		if s.plan, err = avro.Compile(record.Slice(cuts[i], to), nil, avro.Options{Timestamps: mode}); err != nil {
			return nil, err
		}
		sections = append(sections, s)
	}
	return sections, nil
}

// metadata converts that of one event after another. It is larger than many a
// payload, but neighbours share most of it, so a section that repeats is copied.
type metadata struct {
	// These are of the last event.
	occurredAt  int64
	id, version string
	last        [maxSections]struct{ raw, json []byte }

	ids strings.Builder // one allocation serves the ids of many events
}

// reset starts a batch, which may have another layout and overwrites the JSON of the last.
func (m *metadata) reset() {
	size := m.ids.Len()
	m.ids.Reset()
	m.ids.Grow(size)
	m.forget()
}

func (m *metadata) forget() {
	for i := range m.last {
		m.last[i].json = nil
	}
}

// convert appends the JSON of the metadata that src starts with, and returns its size too.
func (m *metadata) convert(dst, src []byte, sections []section) ([]byte, int, error) {
	rest, opening := src, byte('{')
	for i := range sections {
		// An Avro value is never the start of another, so a prefix is the whole.
		if last := &m.last[i]; last.json != nil && bytes.HasPrefix(rest, last.raw) {
			dst = append(dst, last.json...)
		} else {
			out, size, err := sections[i].plan.AppendNext(dst, rest)
			if err == nil {
				err = m.identify(sections[i].identity, rest)
			}
			if err != nil {
				m.forget()
				return nil, 0, err
			}
			// Each section is written as an object, and they are joined into one.
			out[len(dst)], out = opening, out[:len(out)-1]
			last.raw, last.json, dst = append(last.raw[:0], rest[:size]...), out[len(dst):], out
		}
		rest, opening = rest[len(m.last[i].raw):], ','
	}
	return append(dst, '}'), len(src) - len(rest), nil
}

// convertWhole is convert for metadata that is known to be complete.
func (m *metadata) convertWhole(dst, raw []byte, l *layout) ([]byte, error) {
	out, _, err := m.convert(dst, raw, l.sections)
	if err == nil {
		return out, nil
	}
	out = jsonout.Quote(append(dst, badMetadata...), err.Error())
	return append(jsonout.Base64(append(out, `,"@unknown":`...), raw), '}'), m.identify(l.identity, raw)
}

// identify notes the values of the fields that have a role.
func (m *metadata) identify(fields []part, raw []byte) error {
	for _, field := range fields {
		value, size, err := field.schema.Next(raw)
		if err != nil {
			return err
		}
		switch raw = raw[size:]; field.role {
		case roleOccurredAt:
			m.occurredAt = value.Long
		case roleEID:
			m.id = m.toID(value.Bytes)
		case roleVersion:
			if m.version != string(value.Bytes) {
				m.version = string(value.Bytes)
			}
		}
	}
	return nil
}

// toID returns the eid in lower case, or "" if it is too long or not visible ASCII.
func (m *metadata) toID(eid []byte) string {
	if len(eid) > maxEID {
		return ""
	}
	var lower [maxEID]byte
	for i, c := range eid {
		if lower[i] = idBytes[c]; lower[i] == 0 {
			return ""
		}
	}
	m.ids.Write(lower[:len(eid)])
	return m.ids.String()[m.ids.Len()-len(eid):]
}

// idBytes maps visible ASCII to lower case, and all else to 0.
var idBytes = func() (table [256]byte) {
	for c := '!'; c <= '~'; c++ {
		table[c] = byte(unicode.ToLower(c))
	}
	return table
}()
