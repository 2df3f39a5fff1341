package config

import (
	"slices"
	"strconv"
	"strings"

	"github.com/protobridge/protobridge/internal/timestamps"
)

// Timestamps returns TimestampMode as a mode.
func (c *Config) Timestamps() timestamps.Mode {
	return timestamps.Mode(slices.Index(timestamps.Names[:], c.TimestampMode))
}

// Reads reports whether the patterns select a topic.
func (c *Config) Reads(topic string) bool {
	if strings.HasPrefix(topic, "_") && !strings.HasPrefix(strings.TrimLeft(c.TopicPattern.String(), "^("), "_") {
		return false
	}
	return c.TopicPattern.Matches(topic) && !c.TopicExclude.Matches(topic)
}

// Shape returns the settings that shape rows. Those that only decide whether
// a record decodes are left out, so that they can be mended before a redrive.
func (c *Config) Shape() map[string]string {
	return map[string]string{
		"TIMESTAMP_MODE": c.TimestampMode,
		"FIELD_NAMES":    c.FieldNames,
		"ZERO_VALUES":    strconv.FormatBool(bool(c.ZeroValues)),
		"INT64":          c.Int64,
		"ENVELOPE":       strconv.FormatBool(bool(c.Envelope)),
		"CLOUDEVENTS":    strconv.FormatBool(bool(c.Cloudevents)),
	}
}
