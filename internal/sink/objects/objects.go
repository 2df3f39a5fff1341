// Package objects writes rows as gzipped JSON lines to a folder or a bucket,
// each record once.
//
// A partition's batches are compressed into a local spool. Flush copies the
// spool to a staging area, commits it by creating the next entry of the
// partition's log if that is still absent, and only then moves the files to
// where readers look. docs/sink-files.md describes what is stored.
package objects

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/singleflight"

	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/monitor"
	"github.com/protobridge/protobridge/internal/sink"
	"github.com/protobridge/protobridge/internal/source"
)

// Options are the settings of a Sink.
type Options struct {
	Shape sink.Shape
	// SpoolDir holds rows until their Flush. The default is the sink's own
	// folder for file://, and the system's temporary folder for a bucket.
	SpoolDir string
	Monitor  *monitor.Monitor
}

// A Sink is a sink.Spooler, a sink.ProgressStore and a sink.LetterStore.
type Sink struct {
	store       store
	shape       sink.Shape
	monitor     *monitor.Monitor
	scratch     *scratch
	started     atomic.Bool        // once set, a refusal is an outage
	topicClaims singleflight.Group // lets one of a topic's partitions ask the store for all of them
	cramped     sync.Once          // warns that the spool has run out of room

	mu         sync.Mutex
	partitions map[partitionID]*partition
	id         string
	readers    map[string]*commitLog // by name, the views of logs that ReadProgress is not using
}

// New returns the sink for a file, s3, gs or azblob URL.
func New(u *url.URL, opts Options) (*Sink, error) {
	s := &Sink{shape: opts.Shape, monitor: opts.Monitor, partitions: map[partitionID]*partition{}, readers: map[string]*commitLog{}}
	if u.Scheme == "file" {
		folder, err := newDisk(u)
		if err != nil {
			return nil, err
		}
		s.store, s.scratch = folder, &scratch{dir: cmp.Or(opts.SpoolDir, folder.path(tempDir))}
		return s, nil
	}
	remote, err := newBucket(u)
	if err != nil {
		return nil, err
	}
	s.store, s.scratch = remote, &scratch{dir: cmp.Or(opts.SpoolDir, os.TempDir())}
	return s, nil
}

// Check implements sink.Sink.
func (s *Sink) Check(ctx context.Context) error {
	if err := s.store.connect(ctx); err != nil {
		return s.classify(ctx, err)
	}
	if err := checkWritable(s.scratch.dir); err != nil {
		return spoolDirError(err)
	}
	_, err := readDocument[header](ctx, s.store, formatKey)
	if err == nil {
		err = s.readID(ctx, false)
	}
	return s.classify(ctx, err)
}

// Prepare implements sink.Sink. It also completes what killed processes began.
func (s *Sink) Prepare(ctx context.Context) error {
	if err := s.Check(ctx); err != nil {
		return err
	}
	if err := s.probe(ctx); err != nil {
		return s.classify(ctx, err)
	}
	if err := s.readID(ctx, true); err != nil {
		return s.classify(ctx, err)
	}
	if err := s.scratch.open(); err != nil {
		return spoolDirError(err)
	}
	s.started.Store(true)
	return s.classify(ctx, s.recover(ctx))
}

// probe records the format, and tries every operation that a Flush needs.
// Several processes may do so at once.
func (s *Sink) probe(ctx context.Context) error {
	err := createDocument(ctx, s.store, formatKey, current)
	if err == nil {
		err = createDocument(ctx, s.store, formatKey, current)
	}
	if err == nil {
		return fault.Setup("SINK", "the store overwrote an object that it was asked to create only if absent, "+
			"so it cannot keep records from being written twice; use a release of it that honours If-None-Match")
	}
	if !errors.Is(err, fs.ErrExist) {
		return err
	}
	const probe, moved = tempDir + "/probe", tempDir + "/probe-moved"
	if err := createDocument(ctx, s.store, probe, current); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	if err := s.store.move(ctx, probe, moved); err != nil {
		return err
	}
	return s.store.remove(ctx, moved)
}

// recover finishes the logs that have staged files. A partition's next owner
// would too, but a deleted topic has none, and nor has a killed redrive.
func (s *Sink) recover(ctx context.Context) error {
	keys, err := s.store.list(ctx, stagingDir, true)
	if err != nil {
		return err
	}
	previous := ""
	for _, key := range keys {
		dir := path.Dir(key)
		if dir == previous || dir != tempDir && !stagedName.MatchString(key) {
			continue
		}
		previous = dir
		if dir == tempDir {
			if err := s.dropTemporary(ctx); err != nil {
				return err
			}
			continue
		}
		log := &commitLog{store: s.store, name: strings.TrimPrefix(dir, stagingDir+"/")}
		if err = log.catchUp(ctx); err == nil {
			err = log.tidy(ctx)
		}
		if fault.IsTopic(err) {
			s.monitor.Log.Warn("cannot complete staged files", "folder", dir, "reason", err.Error())
		} else if err != nil {
			return err
		}
	}
	return nil
}

// dropTemporary may take a file from a live process, which then writes it again.
func (s *Sink) dropTemporary(ctx context.Context) error {
	keys, err := s.store.list(ctx, tempDir, false)
	for _, key := range keys {
		// NFS keeps an open spool under such a name, and removes it itself.
		if !strings.HasPrefix(path.Base(key), ".nfs") {
			err = errors.Join(err, s.store.remove(ctx, key))
		}
	}
	return err
}

// Close implements sink.Sink. It drops what was not flushed.
func (s *Sink) Close() error { return errors.Join(s.scratch.close(), s.store.close()) }

// classify gives a class to the errors of the store and the spool.
func (s *Sink) classify(ctx context.Context, err error) error {
	switch {
	case err == nil || fault.IsSetup(err) || fault.IsTopic(err) || errors.Is(err, source.ErrReplay):
		return err
	case ctx.Err() != nil:
		return ctx.Err()
	case s.started.Load() || s.store.transient(err):
		return fault.Outage("%s: %s", s.store, describe(err))
	}
	return fault.Setup("SINK", "%s: %s", s.store, describe(err))
}

func spoolDirError(err error) error {
	if diskTrouble(err) {
		return fault.Outage("spool: %w", err)
	}
	return fault.Setup("SPOOL_DIR", "%w; name a folder that can be written", err)
}
