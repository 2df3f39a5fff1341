package workload

import (
	"encoding/json"
	"fmt"
	"reflect"
	"regexp"
	"time"

	"github.com/protobridge/protobridge/internal/timestamps"
)

// A Row holds those members of a row or a dead letter that do not depend on
// where its record is.
type Row struct {
	Key        json.RawMessage `json:"key"`
	Headers    json.RawMessage `json:"headers"`
	CloudEvent json.RawMessage `json:"cloudevent,omitempty"`
	SchemaID   json.RawMessage `json:"schema_id"`
	Value      json.RawMessage `json:"value,omitempty"`
	Cause      string          `json:"cause,omitempty"`
	Raw        []byte          `json:"raw,omitempty"`
}

// Check returns an error unless the line has the members of r.
func (r Row) Check(line []byte) error {
	var got Row
	if err := json.Unmarshal(line, &got); err != nil {
		return fmt.Errorf("%w in %.500s", err, line)
	}
	return SameJSON(marshal(got), marshal(r))
}

// SameJSON returns an error unless two texts hold the same value.
func SameJSON(got, want []byte) error {
	var a, b any
	if string(got) == string(want) || json.Unmarshal(got, &a) == nil && json.Unmarshal(want, &b) == nil && reflect.DeepEqual(a, b) {
		return nil
	}
	return fmt.Errorf("got %.1000s, want %.1000s", got, want)
}

var instant = regexp.MustCompile(`"\d{4}-\d\d-\d\dT[\d:.]+Z"`)

// retime rewrites the instants in a JSON text. It leaves the work to the
// standard library, so that the product is not checked against itself.
func retime(text []byte, mode timestamps.Mode) []byte {
	return instant.ReplaceAllFunc(text, func(quoted []byte) []byte {
		var t time.Time
		check(t.UnmarshalJSON(quoted))
		switch mode {
		case timestamps.Unix:
			return marshal(t.Unix())
		case timestamps.UnixMillis:
			return marshal(t.UnixMilli())
		case timestamps.UnixMicros:
			return marshal(t.UnixMicro())
		case timestamps.PreserveProto:
			return marshal(object{"seconds": t.Unix(), "nanos": t.Nanosecond()})
		default:
			return quoted
		}
	})
}
