package config

import (
	"cmp"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Stdout is the Sink that is no URL.
const Stdout = "stdout"

// check applies the rules that no single type can, and settles what was left open.
func (c *Config) check(l *loader, needs Needs) {
	switch {
	case c.Source == "nakadi":
		c.Nakadi.check(l, needs)
		if !c.StartFrom.Time.IsZero() {
			l.fail("START_FROM", "a time is not allowed with Nakadi: use earliest or latest")
		}
	case needs.Source && c.TopicPattern.String() == "":
		l.fail("TOPIC_PATTERN", `is required: use a regular expression over the whole topic name, such as prod\..*`)
	}
	c.Kafka.checkBrokers(l, c.Brokers)
	c.Kafka.check(l, "KAFKA")
	c.Registry.check(l)
	c.checkSink(l, needs)

	if c.SessionTimeout.Duration < time.Second {
		l.refuse("SESSION_TIMEOUT", c.SessionTimeout.String(), "use 1s or more")
	}
	if c.TopicRefresh.Duration < 100*time.Millisecond {
		l.refuse("TOPIC_REFRESH", c.TopicRefresh.String(), "use 100ms or more")
	}
	if !instanceID.MatchString(c.GroupInstanceID) {
		l.refuse("GROUP_INSTANCE_ID", c.GroupInstanceID, "use up to 249 letters, digits, dots, dashes and underscores")
	}
	checkSubject(l, "KEY_SUBJECT", c.KeySubject)
	checkSubject(l, "VALUE_SUBJECT", c.ValueSubject)
	c.AvroReader = strings.ToLower(c.AvroReader)
	if version, err := strconv.ParseInt(c.AvroReader, 10, 32); (err != nil || version < 1) && c.Source == "kafka" &&
		c.AvroReader != "writer" && c.AvroReader != "latest" {
		l.refuse("AVRO_READER", c.AvroReader, "use writer, latest or a version number")
	}
	if isPort(c.HTTPAddr) {
		c.HTTPAddr = ":" + c.HTTPAddr
	}
	if _, port, err := net.SplitHostPort(c.HTTPAddr); c.HTTPAddr != "" && (err != nil || !isPort(port)) {
		l.refuse("HTTP_ADDR", c.HTTPAddr, "use host:port or :port")
	}
}

var instanceID = regexp.MustCompile(`^[\w.-]{0,249}$`)

func isPort(text string) bool {
	_, err := strconv.ParseUint(text, 10, 16)
	return err == nil
}

func checkSubject(l *loader, name, template string) {
	if strings.ContainsAny(strings.NewReplacer("{topic}", "", "{record}", "").Replace(template), "{}") {
		l.refuse(name, template, "the placeholders are {topic} and {record}")
	}
}

var (
	sqlSchemes  = []string{"postgres", "postgresql", "clickhouse"}
	sinkSchemes = append([]string{"file", "s3", "gs", "azblob", "kafka"}, sqlSchemes...)
)

func (c *Config) checkSink(l *loader, needs Needs) {
	const allowed = "use stdout, or a file://, s3://, gs://, azblob://, postgres://, clickhouse:// or kafka:// URL"
	c.Sink = cmp.Or(c.Sink, needs.DefaultSink)
	scheme, _, isURL := strings.Cut(strings.ToLower(c.Sink), "://")
	switch {
	case c.Sink == "":
		l.fail("SINK", "is required here, where standard output is the log: "+allowed)
	case scheme == Stdout:
		c.Sink = Stdout
	case !isURL || !slices.Contains(sinkSchemes, scheme):
		l.refuse("SINK", c.Sink, allowed)
	default:
		switch u := parseURL(l, "SINK", c.Sink); {
		case u != nil && scheme == "kafka":
			c.checkSinkKafka(l, u)
		case u != nil && slices.Contains(sqlSchemes, scheme):
			c.checkTables(l)
		}
	}
}

// The length leaves room for the longest of the SQL sinks' own names.
var tablePrefix = regexp.MustCompile(`^\w{0,24}$`)

func (c *Config) checkTables(l *loader) {
	if !c.Envelope {
		l.fail("ENVELOPE", "false is not allowed with a SQL sink, whose columns are the envelope")
	}
	if !tablePrefix.MatchString(c.TablePrefix) {
		l.refuse("TABLE_PREFIX", c.TablePrefix, "use up to 24 letters, digits and underscores; the schema or database belongs in PROTOBRIDGE_SINK")
	}
	c.TablePrefix = strings.ToLower(c.TablePrefix)
}
