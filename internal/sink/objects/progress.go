package objects

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/progress"
	"github.com/protobridge/protobridge/internal/sink"
	"github.com/protobridge/protobridge/internal/source"
)

var _ sink.ProgressStore = (*Sink)(nil)

// ID implements sink.ProgressStore.
func (s *Sink) ID() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.id
}

// readID takes over the stored id. With create, it stores one where there is none.
func (s *Sink) readID(ctx context.Context, create bool) error {
	stored, err := readDocument[sinkRecord](ctx, s.store, sinkIDKey)
	if stored == nil && err == nil && create {
		// The whole directory may have been deleted since Prepare.
		if err := createDocument(ctx, s.store, formatKey, current); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
		stored, err = claim(ctx, s.store, sinkIDKey, &sinkRecord{header: current, ID: cmp.Or(s.ID(), rand.Text())})
	}
	if stored != nil && err == nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.id = stored.ID
	}
	return err
}

// ReadProgress implements sink.ProgressStore. It also publishes the files of a
// writer that died after its commit, since no replay will write them again.
func (s *Sink) ReadProgress(ctx context.Context, topic source.Topic, partitions []int32) (progress.Topic, error) {
	found, err := s.readProgress(ctx, topic, partitions)
	return found, s.classify(ctx, err)
}

func (s *Sink) readProgress(ctx context.Context, topic source.Topic, partitions []int32) (found progress.Topic, err error) {
	if err := s.readID(ctx, s.started.Load()); err != nil {
		return found, err
	}
	record, err := readDocument[topicRecord](ctx, s.store, topicKey(topic.Name))
	if err != nil {
		return found, err
	}
	states := make([]*progress.State, len(partitions))
	readers, reading := errgroup.WithContext(ctx)
	readers.SetLimit(maxReaders)
	for i, partition := range partitions {
		readers.Go(func() (err error) {
			states[i], err = s.readState(reading, logName(topic, partition))
			return err
		})
	}
	if err := readers.Wait(); err != nil {
		return found, err
	}
	found = progress.Topic{Partitions: map[int32]*progress.State{}, Exists: record != nil, Format1: record != nil && record.Version == 1}
	for i, state := range states {
		if state != nil {
			found.Partitions[partitions[i]] = state
		}
	}
	// A listing costs ten reads, and only a partition with no progress depends on it.
	if len(found.Partitions) == len(partitions) {
		return found, nil
	}
	ids, err := s.store.list(ctx, path.Join(logDir, folderName(topic.Name)), false)
	if ids = slices.DeleteFunc(ids, func(key string) bool { return path.Base(key)[0] == '.' }); len(ids) == 0 && err == nil {
		err = s.checkNoFiles(ctx, topic.Name)
	}
	found.HasOtherID = found.Exists && slices.ContainsFunc(ids, func(key string) bool { return path.Base(key) != folderName(topic.ID) })
	return found, err
}

// checkNoFiles pauses a topic that has published files and no log. A reload
// would double their rows or, while the directory is being deleted, be deleted with them.
func (s *Sink) checkNoFiles(ctx context.Context, topic string) error {
	days, err := s.store.list(ctx, folderName(topic), false)
	for i := 0; i < len(days) && err == nil; i++ {
		if !strings.HasPrefix(path.Base(days[i]), "load_date=") {
			continue
		}
		var keys []string
		keys, err = s.store.list(ctx, days[i], false)
		if index := slices.IndexFunc(keys, publishedName.MatchString); index >= 0 {
			return fault.Topic("%s holds rows, but the topic's commit log in %s is gone; restore the log, or remove the topic's files to load it again", keys[index], logDir)
		}
	}
	return err
}

// readState keeps its view of the log, so that the next call needs no listing.
func (s *Sink) readState(ctx context.Context, name string) (*progress.State, error) {
	s.mu.Lock()
	log := s.readers[name]
	delete(s.readers, name)
	s.mu.Unlock()
	if log == nil {
		log = &commitLog{store: s.store, name: name, readOnly: !s.started.Load()}
	}
	if err := log.catchUp(ctx); err != nil || log.readOnly {
		return log.state, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.readers[name] = log
	return log.state, nil
}
