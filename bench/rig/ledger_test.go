package rig

import (
	"fmt"
	"strings"
	"testing"

	"github.com/protobridge/protobridge/bench/workload"
)

func TestLedger(t *testing.T) {
	// With one sample, a later line is compared with one that has passed.
	topic := &Topic{Records: 3, partitions: 2, load: workload.Small(1)}
	want := topic.load.Samples[0].Want
	line := func(partition, offset int) string {
		return fmt.Sprintf(`{"partition":%d,"offset":%d,"key":%s,"headers":{},"schema_id":1,"value":%s}`+"\n", partition, offset, want.Key, want.Value)
	}
	start, last := line(0, 0)+line(1, 0), line(0, 1)
	for name, c := range map[string]struct{ rest, fault string }{
		"complete":          {last, ""},
		"lost":              {"", "2 of 3"},
		"doubled":           {line(1, 0), "twice"},
		"past the end":      {last + line(1, 1), "no record"},
		"unknown partition": {line(2, 0), "no record"},
		"a line of the log": {last + `{"level":"ERROR"}`, "no record"},
		"wrong value":       {strings.Replace(last, "PX", "XP", 1), "want"},
		"wrong key":         {strings.Replace(last, "depot", "shop", 1), "want"},
		"wrong schema":      {strings.Replace(last, `"schema_id":1`, `"schema_id":2`, 1), "want"},
		"cut short":         {last[:len(last)-2], "unexpected end"},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLedger(topic)
			err := l.read(strings.NewReader(start + c.rest))
			if err == nil {
				err = l.complete()
			}
			if (err == nil) != (c.fault == "") || !strings.Contains(fmt.Sprint(err), c.fault) {
				t.Errorf("got %v, want %q", err, c.fault)
			}
		})
	}
}
