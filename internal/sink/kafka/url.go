package kafka

import (
	"cmp"
	"maps"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/IBM/sarama"

	"github.com/protobridge/protobridge/internal/fault"
)

const (
	placeholder    = "{topic}"
	defaultRows    = "json." + placeholder
	defaultLetters = "protobridge.dead-letters"
)

// settings are what the sink's URL says.
type settings struct {
	brokers       []string // none for the source's cluster
	rows, letters template
	codec         sarama.CompressionCodec
}

func parseURL(u *url.URL) (s settings, err error) {
	if u.User != nil {
		return s, fault.Setup("SINK", "a kafka:// URL takes no credentials: use PROTOBRIDGE_SINK_KAFKA_USERNAME and PROTOBRIDGE_SINK_KAFKA_PASSWORD")
	}
	query, err := url.ParseQuery(u.RawQuery)
	if err != nil || u.Opaque != "" || u.Fragment != "" {
		return s, fault.Setup("SINK", "use kafka://[host:port,…]/TEMPLATE[?name=value&…], such as kafka:///%s", defaultRows)
	}
	for _, name := range slices.Sorted(maps.Keys(query)) {
		if name != "dead_letters" && name != "compression" || len(query[name]) > 1 {
			return s, fault.Setup("SINK", "parameter %q is unknown or repeated: use dead_letters and compression", name)
		}
	}
	for broker := range strings.FieldsFuncSeq(u.Host, func(r rune) bool { return r == ',' }) {
		_, port, _ := net.SplitHostPort(broker)
		if _, err := strconv.ParseUint(port, 10, 16); err != nil {
			return s, fault.Setup("SINK", "broker %q needs a port; for a topic on the source's cluster, write three slashes, as in kafka:///%s", broker, defaultRows)
		}
		s.brokers = append(s.brokers, broker)
	}
	if s.codec.UnmarshalText([]byte(strings.ToLower(cmp.Or(query.Get("compression"), "none")))) != nil {
		return s, fault.Setup("SINK", "compression %q is unknown: use none, gzip, snappy, lz4 or zstd", query.Get("compression"))
	}
	if s.rows, err = parseTemplate(cmp.Or(strings.Trim(u.Path, "/"), defaultRows)); err != nil {
		return s, err
	}
	if s.letters, err = parseTemplate(cmp.Or(query.Get("dead_letters"), defaultLetters)); err != nil {
		return s, err
	}
	if s.rows == s.letters {
		return s, fault.Setup("SINK", "rows and dead letters need different topics")
	}
	return s, nil
}

// A template names an output topic after a source topic.
type template struct {
	prefix, suffix string
	perTopic       bool // whether the source's name stands between them
}

var legalName = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,249}$`)

func isLegal(name string) bool { return legalName.MatchString(name) && name != "." && name != ".." }

func parseTemplate(text string) (t template, err error) {
	t.prefix, t.suffix, t.perTopic = strings.Cut(text, placeholder)
	if !isLegal(t.name("a")) {
		return t, fault.Setup("SINK", "%q cannot name a topic: use up to 249 letters, digits, dots, dashes and underscores, and %s at most once", text, placeholder)
	}
	return t, nil
}

func (t template) name(source string) string {
	if !t.perTopic {
		return t.prefix
	}
	return t.prefix + source + t.suffix
}

// keepsName reports whether outputs cannot be told from sources by name.
func (t template) keepsName() bool { return t == template{perTopic: true} }

// gives reports whether some other topic's output has this name.
func (t template) gives(name string) bool {
	if !t.perTopic {
		return name == t.prefix
	}
	return !t.keepsName() && len(name) > len(t.prefix)+len(t.suffix) && strings.HasPrefix(name, t.prefix) && strings.HasSuffix(name, t.suffix)
}
