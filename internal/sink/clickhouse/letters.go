package clickhouse

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"time"

	"github.com/protobridge/protobridge/internal/sink"
	"github.com/protobridge/protobridge/internal/sink/tables"
)

type letterTopic struct {
	Name, ID string
	Events   int // 1 where the identity is the event id
}

func (db *database) listLetterTopics(ctx context.Context) ([]letterTopic, error) {
	ctx, cancel := context.WithTimeout(ctx, tables.ScanPatience)
	defer cancel()
	return query[letterTopic](ctx, db.client, "SELECT DISTINCT _topic AS name, _topic_id AS id, isNull(_offset) AS events FROM "+
		db.qualified(db.names.Own(lettersTable))+" ORDER BY name, id, events")
}

// Letters implements sink.LetterStore.
func (s *Sink) Letters(ctx context.Context, redrive func(lines [][]byte, replace sink.Replace) error) error {
	topics, err := s.db.listLetterTopics(ctx)
	if hasCode(err, unknownTable) { // Prepare has never run
		return nil
	}
	if err != nil {
		return outage(err)
	}
	for _, topic := range topics {
		if err := s.db.streamLetters(ctx, topic, func(lines [][]byte) error { return redrive(lines, s.Write) }); err != nil {
			return err
		}
	}
	return nil
}

// streamLetters reads a topic's letters from one reply, since each query pays
// for finding which of all its letters have become rows.
func (db *database) streamLetters(ctx context.Context, topic letterTopic, page func(lines [][]byte) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	silence := time.AfterFunc(tables.ScanPatience, cancel) // runs only while the server is awaited
	defer silence.Stop()

	condition := fmt.Sprintf("_topic = %s AND _topic_id = %s AND isNull(_offset) = %d", literal(topic.Name), literal(topic.ID), topic.Events)
	reply, err := db.post(ctx, url.Values{"max_threads": {"1"}, "max_block_size": {"1024"}},
		[]byte(db.listedLetters("line", condition, topicHash(topic.Name))+" FORMAT TabSeparatedRaw"))
	if err != nil {
		return outage(err)
	}
	defer reply.Close()
	for text := bufio.NewReader(reply); ; silence.Reset(tables.ScanPatience) {
		lines, err := readPage(text)
		if len(lines) == 0 {
			return outage(err)
		}
		silence.Stop()
		if err := page(lines); err != nil {
			return err
		}
	}
}

// readPage returns no lines at the end, and with an error.
func readPage(text *bufio.Reader) (lines [][]byte, err error) {
	for size := 0; size < tables.PageBytes && len(lines) < tables.PageLetters; {
		line, err := text.ReadBytes('\n')
		switch {
		case errors.Is(err, io.EOF) && len(line) == 0:
			return lines, nil
		case err != nil:
			return nil, err
		case line[0] != '{':
			return nil, errStranger
		}
		lines, size = append(lines, line), size+len(line)
	}
	return lines, nil
}
