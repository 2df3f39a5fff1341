package integration

import (
	"fmt"
	"math"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/encoding/protowire"
)

const readingSchema = `
syntax = "proto3";
package acme;
import "google/protobuf/timestamp.proto";
message Reading {
  enum Status { OK = 0; LOW_BATTERY = 1; FAULTY = 2; }
  message Calibration { google.protobuf.Timestamp at = 1; }
  string device = 1;
  google.protobuf.Timestamp taken_at = 2;
  double celsius = 3;
  Status status = 4;
  repeated Calibration calibrations = 5;
}`

// modes gives the JSON of a time, which has milliseconds, in the three main modes.
var modes = map[string]struct {
	write func(time.Time) string
	shape string
}{
	"GOOGLE": {
		func(t time.Time) string { return t.UTC().Format(`"2006-01-02T15:04:05.000Z"`) },
		`^"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{3})?Z"$`,
	},
	"UNIX": {
		func(t time.Time) string { return fmt.Sprint(t.Unix()) },
		`^\d{10}$`,
	},
	"PRESERVE_PROTO": {
		func(t time.Time) string { return fmt.Sprintf(`{"seconds":%d,"nanos":%d}`, t.Unix(), t.Nanosecond()) },
		`^\{"seconds":\d{10},"nanos":\d+\}$`,
	},
}

func appendTime(body []byte, field protowire.Number, t time.Time) []byte {
	return appendBytes(body, field, appendNumber(appendNumber(nil, 1, t.Unix()), 2, int64(t.Nanosecond())))
}

// reading returns the i-th sensor event, and its row's value.
func reading(i int, taken time.Time, write func(time.Time) string) (body []byte, value string) {
	device, celsius := fmt.Sprint("sonde-é-", i%7), float64(i-10)/4
	body = appendTime(appendBytes(nil, 1, []byte(device)), 2, taken)
	body = protowire.AppendFixed64(protowire.AppendTag(body, 3, protowire.Fixed64Type), math.Float64bits(celsius))
	body = appendNumber(body, 4, int64(i%3))
	var calibrations []string
	for age := range i % 4 {
		at := taken.AddDate(-30*age, 0, 0) // The oldest is before 1970.
		body = appendBytes(body, 5, appendTime(nil, 1, at))
		calibrations = append(calibrations, `{"at":`+write(at)+`}`)
	}
	return body, fmt.Sprintf(`{"device":%q,"taken_at":%s,"celsius":%v,"status":%q,"calibrations":[%s]}`,
		device, write(taken), celsius, []string{"OK", "LOW_BATTERY", "FAULTY"}[i%3], strings.Join(calibrations, ","))
}

func TestFiftyEvents(t *testing.T) {
	t.Parallel()
	for name, mode := range modes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			r.registry.add(7, readingSchema)
			topic := r.topic("readings", 3)
			records, values := make([]*kgo.Record, 50), make([]string, 50)
			for i := range records {
				taken := time.UnixMilli(1600645854322).Add(time.Duration(i) * 61001 * time.Millisecond)
				var body []byte
				body, values[i] = reading(i, taken, mode.write)
				records[i] = &kgo.Record{
					Topic: topic, Partition: int32(i % 3), Timestamp: taken.Add(time.Hour), Key: fmt.Append(nil, "device-", i),
					Value: framed(7, body), Headers: []kgo.RecordHeader{{Key: "site", Value: []byte("north")}},
				}
			}
			r.produce(records)

			rows := r.run("TIMESTAMP_MODE=" + name).rows()
			seen := map[int]bool{}
			for _, row := range rows {
				i := int(row.Offset)*3 + int(row.Partition)
				seen[i] = true
				if row.Topic != topic || row.TopicID == "" || row.SchemaID != 7 || row.Type != "acme.Reading" {
					t.Errorf("event %d: topic %s with id %q, schema %d, type %s", i, row.Topic, row.TopicID, row.SchemaID, row.Type)
				}
				wantJSON(t, row.Timestamp, "%s", mode.write(records[i].Timestamp))
				wantJSON(t, row.Key, `"device-%d"`, i)
				wantJSON(t, row.Headers, `{"site":"north"}`)
				wantJSON(t, row.Value, "%s", values[i])
			}
			if len(rows) != 50 || len(seen) != 50 || r.committed(topic) != 50 {
				t.Errorf("%d rows of %d events, %d committed; want 50 of each", len(rows), len(seen), r.committed(topic))
			}
		})
	}
}

func TestDemoNeedsNoServer(t *testing.T) {
	t.Parallel()
	for name, mode := range modes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			rows := newBareRig(t).command([]string{"demo"}, "TIMESTAMP_MODE="+name).wantExit(0).rows()
			shape, values := regexp.MustCompile(mode.shape), map[string]bool{}
			for _, row := range rows {
				if values[string(row.Value)] = true; !shape.Match(row.Timestamp) {
					t.Errorf("the timestamp %s is not in the mode", row.Timestamp)
				}
			}
			if len(rows) != 50 || len(values) != 50 {
				t.Errorf("%d rows with %d different values, want 50", len(rows), len(values))
			}
		})
	}
}

func TestDemoObeysTheSink(t *testing.T) {
	t.Parallel()
	r := newBareRig(t)
	folder := r.useFiles()
	demo := r.command([]string{"demo"}).wantExit(0)
	if stored, printed := len(folder.rows()), len(demo.rows()); stored != 50 || printed != 0 {
		t.Errorf("%d rows stored and %d printed, want 50 and 0", stored, printed)
	}
}
