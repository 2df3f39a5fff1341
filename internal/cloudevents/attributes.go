package cloudevents

import (
	"bytes"
	"cmp"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/jsonout"
	"github.com/protobridge/protobridge/internal/timestamps"
)

// required are the attributes of every event, in the order that they are written.
var required = [...]string{"specversion", "id", "source", "type"}

const allRequired = 1<<len(required) - 1

// rank returns the place of a required attribute, and len(required) for any other.
func rank(name []byte) int {
	for i, want := range required {
		if string(name) == want {
			return i
		}
	}
	return len(required)
}

// attributes collects one event's attributes and writes them in one form:
// the required ones, then the rest by name, and of a repeated name the last.
type attributes struct {
	mode        timestamps.Mode
	list        []attribute
	seen        int    // a bit for each required attribute
	contentType []byte // the text of datacontenttype
	text        []byte // holds names and values that had to be rewritten
	out         []byte
}

type attribute struct {
	rank        int
	name, value []byte
	isJSON      bool // else the value is text
}

func (a *attributes) reset() {
	a.list, a.seen, a.contentType, a.text = a.list[:0], 0, nil, a.text[:0]
}

// keep takes a.text with something appended, and returns that part.
func (a *attributes) keep(text []byte) []byte {
	start := len(a.text)
	a.text = text
	return text[start:]
}

// add notes an attribute. Neither slice may change before render.
func (a *attributes) add(name, value []byte, isJSON bool) {
	if !utf8.Valid(name) {
		name = bytes.ToValidUTF8(name, []byte("\uFFFD"))
	}
	if string(name) == "datacontenttype" && !isJSON {
		a.contentType = value
	}
	place := rank(name)
	a.seen |= 1 << place
	a.list = append(a.list, attribute{place, name, value, isJSON})
}

// missing returns a required attribute that was not added, or "".
func (a *attributes) missing() string {
	for i, name := range required {
		if a.seen&(1<<i) == 0 {
			return name
		}
	}
	return ""
}

// render returns the JSON object, which is valid until the next call.
func (a *attributes) render() (out []byte, err error) {
	if name := a.missing(); name != "" {
		return nil, fault.Record(fault.Malformed, "CloudEvent lacks the required attribute %s", name)
	}
	slices.SortStableFunc(a.list, func(x, y attribute) int { return cmp.Or(x.rank-y.rank, bytes.Compare(x.name, y.name)) })
	out = append(a.out[:0], '{')
	for i, at := range a.list {
		isTime := string(at.name) == "time"
		// Protobuf writes an unset string as an empty one.
		if i+1 < len(a.list) && bytes.Equal(at.name, a.list[i+1].name) || isTime && len(at.value) == 0 {
			continue
		}
		out, _ = jsonout.String(out, at.name)
		out = append(out, ':')
		switch {
		case at.isJSON:
			out = append(out, at.value...)
		case isTime:
			if out, err = a.appendTime(out, at.value); err != nil {
				return nil, err
			}
		default:
			var isText bool
			if out, isText = jsonout.String(out, at.value); !isText {
				out = jsonout.Plain(out, at.value)
			}
		}
		out = append(out, ',')
	}
	out[len(out)-1] = '}'
	a.out = out
	return out, nil
}

var errTime = fault.Record(fault.Malformed, "CloudEvent attribute time is not an RFC 3339 time, such as 2020-09-20T23:50:54Z")

func (a *attributes) appendTime(dst, text []byte) ([]byte, error) {
	const separator, second = len("2006-01-02"), len("2006-01-02T15:04:")
	if len(text) < len("2006-01-02T15:04:05Z") {
		return dst, errTime
	}
	// RFC 3339 allows lower case, a space and a leap second; Go does not.
	text = a.keep(append(a.text, text...))
	if text[separator] == 't' || text[separator] == ' ' {
		text[separator] = 'T'
	}
	if text[len(text)-1] == 'z' {
		text[len(text)-1] = 'Z'
	}
	if string(text[second:second+2]) == "60" {
		copy(text[second:], "59")
	}
	var instant time.Time
	if instant.UnmarshalText(text) != nil {
		return dst, errTime
	}
	dst, err := a.mode.Append(dst, instant.Unix(), int32(instant.Nanosecond()))
	if err != nil {
		return dst, fault.Record(fault.Malformed, "CloudEvent attribute time: %w", err)
	}
	return dst, nil
}
