package objects

import (
	"crypto/sha256"
	"fmt"
	"path"
	"regexp"
	"strings"
	"time"

	"github.com/protobridge/protobridge/internal/sink"
	"github.com/protobridge/protobridge/internal/source"
)

// Query engines pass over names that start with "_", so all but rows has one.
const (
	formatKey  = "_format"
	sinkIDKey  = "_sink_id"
	topicsDir  = "_topics"
	logDir     = "_log"
	stagingDir = "_staging"
	tempDir    = stagingDir + "/_temporary"
	lettersDir = "_dead_letters"
	extension  = ".json.gz"
)

// A header starts every stored document.
type header struct {
	Version int `json:"version"`
}

var current = header{Version: 2}

type sinkRecord struct {
	header
	ID string `json:"id"`
}

type topicRecord struct {
	header
	Topic string     `json:"topic"`
	Shape sink.Shape `json:"settings"`
}

func topicKey(topic string) string { return path.Join(topicsDir, folderName(topic)) }

// logName holds the topic's name too, since a label may stand in for all ids.
func logName(topic source.Topic, partition int32) string {
	return fmt.Sprintf("%s/%s/%d", folderName(topic.Name), folderName(topic.ID), partition)
}

// stagedName tells staged files from directories, which a store with a hierarchical namespace lists as objects.
var stagedName = regexp.MustCompile(`/[0-9]{12}-[a-z0-9]{16}-[0-9]+$`)

var publishedName = regexp.MustCompile(`/[0-9]+(-redrive)?-[0-9]{12}-[a-z0-9]{16}\.json\.gz$`)

// redriveLogName is a log of its own, so that a redrive never makes a daemon lose a race.
func redriveLogName(topic source.Topic, partition int32) string {
	return logName(topic, partition) + "-redrive"
}

func rowsKey(topic string, e *entry, log string) string {
	return fmt.Sprintf("%s/load_date=%s/%s-%012d-%s%s", folderName(topic), e.Time.Format(time.DateOnly), path.Base(log), e.Sequence, e.Writer, extension)
}

func lettersKey(topic string, e *entry, log string, index int) string {
	return fmt.Sprintf("%s/%s-%03d%s", lettersDir, strings.TrimSuffix(rowsKey(topic, e, log), extension), index, extension)
}

// lettersStem is what a file of dead letters shares with those that succeed it.
func lettersStem(key string) string {
	stem, _, _ := strings.Cut(path.Base(key), ".")
	return path.Join(path.Dir(key), stem) + "."
}

// successorKey names what a redrive leaves of a file of dead letters.
func successorKey(key string, e *entry) string {
	return fmt.Sprintf("%s%d%s", lettersStem(key), e.Sequence, extension)
}

// maxName is the longest name that file systems take.
const maxName = 255

// folderName makes any text one visible part of a path, and no two texts the
// same. It escapes with "@", since tools disagree on when to decode "%".
func folderName(text string) string {
	var name []byte
	for i, c := range []byte(text) {
		plain := 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '-'
		if plain || c == '_' && i > 0 || c == '.' && i > 0 && i < len(text)-1 {
			name = append(name, c)
		} else {
			name = fmt.Appendf(name, "@%02X", c)
		}
	}
	if len(name) == 0 || len(name) > maxName {
		sum := sha256.Sum256([]byte(text))
		return fmt.Sprintf("%.100s@@%x", name, sum[:16])
	}
	return string(name)
}
