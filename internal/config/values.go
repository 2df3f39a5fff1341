package config

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// The types of settings. The error of each Decode says what is allowed.

// Bool is true or false, also as people write them in YAML and shells.
type Bool bool

// Decode implements envconfig.Decoder.
func (b *Bool) Decode(text string) error {
	switch strings.ToLower(text) {
	case "true", "yes", "on", "1":
		*b = true
	case "false", "no", "off", "0":
		*b = false
	default:
		return errors.New("use true or false")
	}
	return nil
}

// List is split at commas and trimmed.
type List []string

// Decode implements envconfig.Decoder.
func (l *List) Decode(text string) error {
	*l = nil
	for item := range strings.SplitSeq(text, ",") {
		if item = strings.TrimSpace(item); item != "" {
			*l = append(*l, item)
		}
	}
	if *l == nil {
		return errors.New("use one or more items with commas between them")
	}
	return nil
}

// Duration is a length of time that is not negative.
type Duration struct {
	time.Duration
	IsSet bool
}

// Decode implements envconfig.Decoder.
func (d *Duration) Decode(text string) error {
	parsed, err := time.ParseDuration(strings.ToLower(strings.ReplaceAll(text, " ", "")))
	if err != nil || parsed < 0 {
		return errors.New("use a time with its unit, such as 500ms, 10s or 1m")
	}
	*d = Duration{Duration: parsed, IsSet: true}
	return nil
}

// Size is a number of bytes.
type Size int

// Decode implements envconfig.Decoder.
func (s *Size) Decode(text string) error {
	parsed, err := humanize.ParseBytes(text)
	if err != nil || parsed < 4<<20 || parsed > 1<<34 {
		return errors.New("use a size from 4MiB to 16GiB, such as 64MiB")
	}
	*s = Size(parsed)
	return nil
}

// Rate is a number of requests a second.
type Rate float64

// Decode implements envconfig.Decoder.
func (r *Rate) Decode(text string) error {
	parsed, err := strconv.ParseFloat(text, 64)
	if err != nil || !(parsed > 0) {
		return errors.New("use a number above 0")
	}
	*r = Rate(parsed)
	return nil
}

// Start is where a new group starts. The zero value is the oldest record.
type Start struct {
	Latest bool
	Time   time.Time
}

// Decode implements envconfig.Decoder.
func (s *Start) Decode(text string) error {
	switch text = strings.ToUpper(text); text {
	case "EARLIEST":
		*s = Start{}
	case "LATEST":
		*s = Start{Latest: true}
	default:
		parsed, err := time.Parse(time.RFC3339, strings.Replace(text, " ", "T", 1))
		if err != nil {
			return errors.New("use earliest, latest or an RFC 3339 time with its zone, such as 2026-01-31T09:00:00Z")
		}
		*s = Start{Time: parsed}
	}
	return nil
}
