package objects

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/sink"
)

// maxReaders bounds the reads under way, since a bucket may hold thousands of topics and partitions.
const maxReaders = 16

// matchShape records the settings of a new topic, or compares them with the recorded ones.
func (s *Sink) matchShape(ctx context.Context, topic string) error {
	_, err, _ := s.topicClaims.Do(topic, func() (any, error) {
		stored, err := readDocument[topicRecord](ctx, s.store, topicKey(topic))
		if stored == nil && err == nil {
			stored, err = claim(ctx, s.store, topicKey(topic), &topicRecord{header: current, Topic: topic, Shape: s.shape})
		}
		if err != nil {
			return nil, err
		}
		return nil, s.shape.Match(topic, stored.Shape)
	})
	return err
}

// Shapes implements sink.ShapeStore. A damaged record is left to pause its own topic.
func (s *Sink) Shapes(ctx context.Context) (map[string]sink.Shape, error) {
	keys, err := s.store.list(ctx, topicsDir, false)
	if err != nil {
		return nil, s.classify(ctx, err)
	}
	records := make([]*topicRecord, len(keys))
	readers, reading := errgroup.WithContext(ctx)
	readers.SetLimit(maxReaders)
	for i, key := range keys {
		readers.Go(func() (err error) {
			if records[i], err = readDocument[topicRecord](reading, s.store, key); fault.IsTopic(err) {
				return nil
			}
			return err
		})
	}
	err = readers.Wait()
	shapes := map[string]sink.Shape{}
	for _, record := range records {
		if record != nil {
			shapes[record.Topic] = record.Shape
		}
	}
	return shapes, s.classify(ctx, err)
}
