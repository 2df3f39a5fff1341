package objects

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/klauspost/compress/gzip"

	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/row"
	"github.com/protobridge/protobridge/internal/sink"
	"github.com/protobridge/protobridge/internal/source"
)

// Letters implements sink.LetterStore. A page is one file.
func (s *Sink) Letters(ctx context.Context, redrive func(lines [][]byte, replace sink.Replace) error) error {
	// A redrive that failed midway may have left letters staged.
	if s.started.Load() {
		if err := s.recover(ctx); err != nil {
			return s.classify(ctx, err)
		}
	}
	keys, err := s.store.list(ctx, lettersDir, true)
	if err != nil {
		return s.classify(ctx, err)
	}
	logs := map[string]*commitLog{}
	logNamed := func(name string) *commitLog {
		if logs[name] == nil {
			logs[name] = &commitLog{store: s.store, name: name}
		}
		return logs[name]
	}
	for _, key := range keys {
		// A topic's directory can be listed as an object, and named like a file.
		if !strings.HasSuffix(key, extension) || path.Dir(key) == lettersDir || strings.HasPrefix(path.Base(key), ".") {
			continue
		}
		lines, err := s.readLetters(ctx, key)
		if err != nil {
			return s.classify(ctx, err)
		}
		if len(lines) == 0 {
			continue
		}
		topic, first, err := parseLetter(key, lines[0])
		if err != nil {
			return err
		}
		page := &page{sink: s, key: key, topic: topic.Name, log: logNamed(redriveLogName(topic, first.Partition))}
		// An id that ends in a number may be a generation's, or the broker's own.
		for _, id := range slices.Compact([]string{topic.ID, source.TrimGeneration(topic.ID)}) {
			page.origins = append(page.origins, logNamed(logName(source.Topic{Name: topic.Name, ID: id}, first.Partition)))
		}
		err = redrive(lines, func(ctx context.Context, batch *sink.Batch) error { return s.classify(ctx, page.replace(ctx, batch)) })
		if err != nil {
			return err
		}
	}
	return nil
}

// readLetters returns no lines if the file is gone.
func (s *Sink) readLetters(ctx context.Context, key string) ([][]byte, error) {
	compressed, err := s.store.read(ctx, key)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var text []byte
	reader, err := gzip.NewReader(bytes.NewReader(compressed))
	if err == nil {
		text, err = io.ReadAll(reader)
	}
	if err != nil {
		return nil, fault.Topic("%s is damaged: %w", key, err)
	}
	return slices.Collect(bytes.Lines(text)), nil
}

func parseLetter(key string, line []byte) (source.Topic, source.Record, error) {
	topic, record, err := row.ParseLetter(line)
	if err != nil {
		err = fault.Topic("%s: %w", key, err)
	}
	return topic, record, err
}

// A page is a file of dead letters, which hold records of one partition.
type page struct {
	sink       *Sink
	key, topic string
	origins    []*commitLog // one of them committed the file
	log        *commitLog
}

// replace commits an entry that swaps the file for one of rows and one of the
// remaining letters. It reads the file after catching up, so if the commit
// wins, no other redrive has turned those letters into rows.
func (p *page) replace(ctx context.Context, batch *sink.Batch) error {
	if len(batch.Rows) == 0 {
		return nil
	}
	if err := p.sink.matchShape(ctx, p.topic); err != nil {
		return err
	}
	// While the file's own entry is unfinished, a bucket may hold a staged copy that would bring it back.
	for _, origin := range p.origins {
		if err := origin.catchUp(ctx); err != nil {
			return err
		}
	}
	for {
		if err := p.log.catchUp(ctx); err != nil {
			return err
		}
		draft, err := p.stage(ctx, batch)
		if draft == nil {
			return err
		}
		if won, err := p.log.commit(ctx, draft); won || err != nil {
			return err
		}
	}
}

// stage returns nil if none of the batch's records is a dead letter any more.
func (p *page) stage(ctx context.Context, batch *sink.Batch) (*entry, error) {
	lines, err := p.currentLetters(ctx)
	if err != nil {
		return nil, err
	}
	mended := make(map[identity][]byte, len(batch.Rows))
	for _, r := range batch.Rows {
		mended[identify(r.Record)] = r.Line.In(batch.Text)
	}
	rows, letters := p.sink.scratch.newFile(), p.sink.scratch.newFile()
	defer rows.drop()
	defer letters.drop()
	changed := false
	for _, line := range lines {
		_, record, err := parseLetter(p.key, line)
		if err != nil {
			return nil, err
		}
		if text, ok := mended[identify(&record)]; ok {
			changed, err = true, rows.append(text)
			mended[identify(&record)] = nil // an event can be listed twice
		} else {
			err = letters.append(line)
		}
		if err != nil {
			return nil, err
		}
	}
	if !changed {
		return nil, nil
	}
	draft := p.log.draft(nil)
	draft.Removes = p.key
	if err := p.log.stage(ctx, draft, &rows, rowsKey(p.topic, draft, p.log.name)); err != nil {
		return nil, err
	}
	if err := p.log.stage(ctx, draft, &letters, successorKey(p.key, draft)); err != nil {
		return nil, err
	}
	return draft, nil
}

// currentLetters reads the file or, if a redrive has replaced it, its successor.
func (p *page) currentLetters(ctx context.Context) ([][]byte, error) {
	if lines, err := p.sink.readLetters(ctx, p.key); lines != nil || err != nil {
		return lines, err
	}
	keys, err := p.sink.store.list(ctx, path.Dir(p.key), false)
	for _, key := range keys {
		if strings.HasPrefix(key, lettersStem(p.key)) && strings.HasSuffix(key, extension) {
			p.key = key
			return p.sink.readLetters(ctx, key)
		}
	}
	return nil, err
}

// An identity tells a partition's records apart.
type identity struct {
	offset int64
	event  string
}

func identify(record *source.Record) identity {
	if record.Event != nil {
		return identity{event: record.Event.ID}
	}
	return identity{offset: record.Offset}
}
