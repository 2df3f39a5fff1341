package clickhouse

import (
	"context"
	"fmt"
	"slices"

	"github.com/protobridge/protobridge/internal/progress"
	"github.com/protobridge/protobridge/internal/sink"
	"github.com/protobridge/protobridge/internal/sink/tables"
	"github.com/protobridge/protobridge/internal/source"
)

var _ sink.ProgressStore = (*Sink)(nil)

// ID implements sink.ProgressStore. The id is in the comment of the progress table.
func (s *Sink) ID() string { return s.db.sinkID() }

func (db *database) sinkID() string {
	id, _ := db.id.Load().(string) // "" until one is known
	return id
}

// adoptSinkID takes over a stored id, and keeps the known one if none is stored.
func (db *database) adoptSinkID(stored string) {
	if stored != "" {
		db.id.Store(stored)
	}
}

// ReadProgress implements sink.ProgressStore.
func (s *Sink) ReadProgress(ctx context.Context, topic source.Topic, partitions []int32) (progress.Topic, error) {
	found, err := s.db.readProgress(ctx, topic, partitions)
	return found, classify(topic.Name, err)
}

func (db *database) readProgress(ctx context.Context, topic source.Topic, partitions []int32) (progress.Topic, error) {
	s, err := db.readReconciledSnapshot(ctx, topic, partitions)
	if err != nil {
		return progress.Topic{}, err
	}
	db.adoptSinkID(s.sinkID)
	found := progress.Topic{
		Partitions: map[int32]*progress.State{}, Exists: s.exists, Format1: s.isFormat1(), Inferred: s.isFormat1(),
		HasOtherID: slices.ContainsFunc(s.topicIDs, func(id string) bool { return tables.IsOtherID(id, topic) }),
	}
	for partition, row := range s.rows {
		if row.state != nil {
			found.Partitions[partition] = row.state
		}
	}
	if found.Format1 && !found.HasOtherID {
		found.HasOtherID, err = db.hasRecordsOfOtherID(ctx, s)
	}
	return found, err
}

// checkProgress returns source.ErrReplay unless each update's Old is stored.
func (db *database) checkProgress(ctx context.Context, batch *sink.Batch) (*snapshot, error) {
	s, err := db.readSnapshot(ctx, source.Topic{Name: batch.Topic.Name, ID: batch.Updates[0].TopicID}, listPartitions(batch.Updates))
	if err != nil {
		return nil, err
	}
	if err := db.checkTableIdentity(s, batch); err != nil {
		return nil, err
	}
	for _, update := range batch.Updates {
		if s.isRestored(update.Partition) || !s.rows[update.Partition].state.Equal(update.Old) {
			return nil, newConflictError(s, update)
		}
	}
	return s, nil
}

// A lastWrite is what an instance remembers of its latest write to a table.
type lastWrite struct {
	tableIdentity
	// partial says that its progress was left to a later write, as for the first half of a split batch.
	partial bool
}

// checkTableIdentity fails once if the table is not the one of the last write.
// It may then lack the layouts that have been recorded, and the rows of a partial write.
func (db *database) checkTableIdentity(s *snapshot, batch *sink.Batch) error {
	value, known := db.lastWrites.LoadAndDelete(s.storage)
	last, _ := value.(lastWrite)
	switch {
	case s.exists && (!known || s.equal(last.tableIdentity)):
		partial := last.partial || !slices.ContainsFunc(batch.Updates, func(u progress.Update) bool { return !u.New.Equal(u.Old) })
		db.lastWrites.Store(s.storage, lastWrite{s.tableIdentity, partial})
		return nil
	case last.partial:
		return newConflictError(s, batch.Updates[0])
	}
	return tables.ErrTableChanged
}

// commitProgress stores the batch's updates, once its rows and dead letters are
// stored. before is the snapshot that checkProgress has returned.
func (db *database) commitProgress(ctx context.Context, before *snapshot, batch *sink.Batch) error {
	var changed []progressRow
	rowRanges := sink.FindOffsetRanges(batch.Rows, nil)
	for _, update := range batch.Updates {
		row := progressRow{Partition: update.Partition, state: update.New}
		if old := before.rows[update.Partition]; old.state != nil && old.state.Generation == update.New.Value().Generation {
			row.LastRows = old.LastRows
		}
		if r, hasRows := rowRanges[update.Partition]; hasRows {
			row.LastRows = r
		}
		if !update.New.Equal(update.Old) {
			changed = append(changed, row)
		}
	}
	if len(changed) == 0 {
		return nil
	}
	if err := db.insertProgress(ctx, before, changed...); err != nil {
		return err
	}
	// The response to an INSERT does not say whether its condition held.
	after, err := db.readSnapshot(ctx, before.topic, listPartitions(batch.Updates))
	if err != nil {
		return err
	}
	for _, update := range batch.Updates {
		if !after.equal(before.tableIdentity) || !after.rows[update.Partition].state.Equal(update.New) {
			return newConflictError(after, update)
		}
	}
	db.lastWrites.Store(before.storage, lastWrite{tableIdentity: before.tableIdentity})
	return nil
}

func newConflictError(s *snapshot, update progress.Update) error {
	return fmt.Errorf("the progress of topic %s, partition %d, has changed: %w", s.topic.Name, update.Partition, source.ErrReplay)
}

func listPartitions(updates []progress.Update) (partitions []int32) {
	for _, update := range updates {
		partitions = append(partitions, update.Partition)
	}
	return partitions
}
