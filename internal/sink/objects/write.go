package objects

import (
	"context"
	"errors"
	"fmt"

	"github.com/protobridge/protobridge/internal/progress"
	"github.com/protobridge/protobridge/internal/sink"
	"github.com/protobridge/protobridge/internal/source"
)

// maxLetterText cuts files of dead letters, since a redrive takes each whole.
const maxLetterText = 8 << 20

type partitionID struct {
	topic  source.Topic
	number int32
}

// A partition serves one call at a time.
type partition struct {
	partitionID
	log   commitLog
	spool *spool
}

// A spool is what a partition's next entry will commit.
type spool struct {
	update  *progress.Update // nil for events, which have no offsets
	rows    gzipFile
	letters []gzipFile // never empty; the last one grows
	// draft is set once the files are staged. From then on the entry may exist
	// although its commit failed, so the spool must neither grow nor be staged
	// again before that is settled.
	draft *entry
}

// Write implements sink.Spooler.
func (s *Sink) Write(ctx context.Context, batch *sink.Batch) error {
	// All generations of a partition share one log.
	id, logged := partitionID{topic: batch.Topic}, batch.Topic
	switch {
	case len(batch.Updates) > 0:
		id.number, logged.ID = batch.Updates[0].Partition, batch.Updates[0].TopicID
	case len(batch.Rows) > 0:
		id.number = batch.Rows[0].Record.Partition
	case len(batch.Letters) > 0:
		id.number = batch.Letters[0].Record.Partition
	default:
		return nil
	}
	s.mu.Lock()
	p := s.partitions[id]
	if p == nil {
		p = &partition{partitionID: id, log: commitLog{store: s.store, name: logName(logged, id.number)}}
		s.partitions[id] = p
	}
	s.mu.Unlock()
	return s.classify(ctx, s.write(ctx, p, batch))
}

func (s *Sink) write(ctx context.Context, p *partition, batch *sink.Batch) error {
	if p.spool != nil && p.spool.draft == nil {
		err := p.add(batch)
		if err == nil || errors.Is(err, source.ErrReplay) {
			return err
		}
		s.cramped.Do(func() {
			s.monitor.Log.Warn("cutting files early; give PROTOBRIDGE_SPOOL_DIR more room", "folder", s.scratch.dir, "reason", err.Error())
		})
	}
	if p.spool != nil {
		// Only a flush makes room, and the pipeline does not flush a partition
		// whose Write is failing.
		if err := s.flush(ctx, p); err != nil {
			return err
		}
	}
	// Other settings must be refused now, and not a flush interval later.
	if p.log.head == 0 {
		if err := s.matchShape(ctx, p.topic.Name); err != nil {
			return err
		}
	}
	p.spool = &spool{rows: s.scratch.newFile(), letters: []gzipFile{s.scratch.newFile()}}
	if err := p.add(batch); err != nil {
		p.drop()
		return fmt.Errorf("spool: %w", err)
	}
	return nil
}

// add is all or nothing.
func (p *partition) add(batch *sink.Batch) error {
	spool := p.spool
	update := spool.update
	if len(batch.Updates) > 0 {
		update = new(batch.Updates[0])
		if spool.update != nil {
			if !spool.update.New.Equal(update.Old) {
				return source.ErrReplay
			}
			update.Old = spool.update.Old
		}
	}
	if spool.letters[len(spool.letters)-1].length >= maxLetterText {
		spool.letters = append(spool.letters, spool.rows.scratch.newFile())
	}
	before := spool.rows
	if err := spool.rows.append(batch.Text); err != nil {
		return err
	}
	if err := spool.letters[len(spool.letters)-1].append(batch.LetterText); err != nil {
		spool.rows.revert(before)
		return err
	}
	spool.update = update
	return nil
}

// Flush implements sink.Spooler.
func (s *Sink) Flush(ctx context.Context, topic source.Topic, number int32) error {
	s.mu.Lock()
	p := s.partitions[partitionID{topic, number}]
	s.mu.Unlock()
	if p == nil || p.spool == nil {
		return nil
	}
	err := s.flush(ctx, p)
	if errors.Is(err, source.ErrReplay) {
		p.drop()
	}
	return s.classify(ctx, err)
}

// flush keeps the spool on any error, so that what Write finds out, Flush does too.
func (s *Sink) flush(ctx context.Context, p *partition) error {
	spool := p.spool
	for done := spool.update == nil && spool.rows.length+spool.letters[0].length == 0; !done; {
		if spool.draft == nil {
			if err := s.stage(ctx, p); err != nil {
				return err
			}
		}
		var err error
		if done, err = p.log.commit(ctx, spool.draft); err != nil {
			return err
		}
		spool.draft = nil
	}
	p.drop()
	return nil
}

// stage makes the spool's draft, provided that the log holds the progress that the spool builds on.
func (s *Sink) stage(ctx context.Context, p *partition) error {
	if err := p.log.catchUp(ctx); err != nil {
		return err
	}
	state := p.log.state
	if update := p.spool.update; update != nil {
		if !state.Equal(update.Old) {
			return source.ErrReplay
		}
		state = update.New
	}
	if p.log.head == 0 { // the topic's record may have been deleted with the log
		if err := s.matchShape(ctx, p.topic.Name); err != nil {
			return err
		}
	}
	draft := p.log.draft(state)
	if err := p.log.stage(ctx, draft, &p.spool.rows, rowsKey(p.topic.Name, draft, p.log.name)); err != nil {
		return err
	}
	for i := range p.spool.letters {
		if err := p.log.stage(ctx, draft, &p.spool.letters[i], lettersKey(p.topic.Name, draft, p.log.name, i)); err != nil {
			return err
		}
	}
	p.spool.draft = draft
	return nil
}

// Discard implements sink.Spooler. Staged files stay, since an entry may name them.
func (s *Sink) Discard(topic source.Topic, number int32) {
	id := partitionID{topic, number}
	s.mu.Lock()
	p := s.partitions[id]
	delete(s.partitions, id)
	s.mu.Unlock()
	if p != nil && p.spool != nil {
		p.drop()
	}
}

func (p *partition) drop() {
	p.spool.rows.drop()
	for i := range p.spool.letters {
		p.spool.letters[i].drop()
	}
	p.spool = nil
}
