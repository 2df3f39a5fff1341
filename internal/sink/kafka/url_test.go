package kafka

import (
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/protobridge/protobridge/internal/fault"
)

func TestOwnsItsOutputAlone(t *testing.T) {
	for address, c := range map[string]struct{ brokers, owned, others []string }{
		"kafka://": {nil, []string{"json.a", "json.json.a", "protobridge.dead-letters"}, []string{"json.", "json", "jsonxa", "a.json.b"}},
		"kafka:///{topic}.json/?dead_letters=dlq.{topic}": {nil, []string{"a.json", "dlq.a"}, []string{".json", "protobridge.dead-letters"}},
		"kafka://a:1,b:2/all?compression=ZSTD":            {[]string{"a:1", "b:2"}, []string{"all"}, []string{"all.a"}},
		"kafka://[::1]:9092/%7Btopic%7D":                  {[]string{"[::1]:9092"}, []string{"protobridge.dead-letters"}, []string{"a"}},
	} {
		s := must(New(must(url.Parse(address)), options("127.0.0.1:1")))
		if !slices.Equal(s.brokers, c.brokers) {
			t.Errorf("%s: brokers are %q", address, s.brokers)
		}
		for _, topic := range slices.Concat(c.owned, c.others) {
			if got := s.Owns(topic); got != slices.Contains(c.owned, topic) {
				t.Errorf("%s: Owns(%q) = %v", address, topic, got)
			}
		}
		if err := s.Close(); err != nil {
			t.Error(err)
		}
	}
}

func TestBadURLs(t *testing.T) {
	for address, want := range map[string]string{
		"kafka:///{topic}":                 "topics being read",
		"kafka:///a?dead_letters={topic}":  "topics being read",
		"kafka://rows":                     "three slashes",
		"kafka://a,b:1/x":                  `"a" needs a port`,
		"kafka:rows":                       "use kafka://",
		"kafka://me:hunter2@a:1/x":         "no credentials",
		"kafka:///a/b":                     "cannot name a topic",
		"kafka:///json.{Topic}":            "cannot name a topic",
		"kafka:///{topic}.{topic}":         "at most once",
		"kafka:///a?dead_letters=a":        "different topics",
		"kafka:///a?password=hunter2":      `"password" is unknown`,
		"kafka:///a?compression=brotli":    "lz4",
		"kafka:///a?dead_letters=b;acks=1": "use kafka://",
	} {
		_, err := New(must(url.Parse(address)), options("127.0.0.1:1"))
		if !fault.IsSetup(err) || !strings.HasPrefix(err.Error(), "PROTOBRIDGE_SINK: ") || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v; want %q", address, err, want)
		}
	}
}

func TestBareTemplateNeedsAnotherCluster(t *testing.T) {
	from, other := newFake(t), newFake(t, kfake.ClusterID("other"))
	for to, refused := range map[string]bool{from.brokers[1]: true, other.brokers[0]: false} {
		s := must(New(must(url.Parse("kafka://"+to+"/{topic}")), options(from.brokers[0])))
		if err := s.Prepare(t.Context()); fault.IsSetup(err) != refused || !refused && err != nil {
			t.Errorf("got %v; want refusal: %v", err, refused)
		}
		_ = s.Close()
	}
}

func TestIDDependsOnClusterAndRowTemplate(t *testing.T) {
	first, second := newFake(t), newFake(t, kfake.ClusterID("other"))
	getID := func(address string) string {
		s := must(New(must(url.Parse(address)), options(first.brokers[0])))
		defer s.Close()
		if err := s.Check(t.Context()); err != nil {
			t.Fatal(err)
		}
		return s.ID()
	}
	// Commit metadata stores the ID, so it must not change between releases.
	const defaultID = "kafka:f8079f80a65a2085"
	for address, wantEqual := range map[string]bool{
		"kafka://": true,
		"kafka://" + first.brokers[1] + "/json.{topic}?compression=zstd&dead_letters=dlq": true,
		"kafka:///json.":               false,
		"kafka:///{topic}json.":        false,
		"kafka://" + second.brokers[0]: false,
	} {
		if got := getID(address); (got == defaultID) != wantEqual {
			t.Errorf("%s: got %s, want equal to %s: %v", address, got, defaultID, wantEqual)
		}
	}
}
