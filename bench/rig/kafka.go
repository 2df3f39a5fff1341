package rig

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// ToKafka drains the topic into a new one on the same broker.
func (t *Topic) ToKafka(ctx context.Context) (_ Usage, err error) {
	name := freshName()
	client, err := kgo.NewClient(kgo.SeedBrokers(t.rig.brokers...), kgo.FetchMaxWait(100*time.Millisecond))
	if err != nil {
		return Usage{}, err
	}
	defer client.Close()
	admin := kadm.NewClient(client)
	if _, err := admin.CreateTopic(ctx, int32(t.partitions), -1, nil, name); err != nil {
		return Usage{}, err
	}
	defer cleanUp(&err, deleteTopic(client, name))
	return t.drain(ctx, Product("SINK=kafka:///"+name), func(l *ledger) error {
		ends, err := admin.ListEndOffsets(ctx, name)
		if err != nil {
			return err
		}
		written := 0
		ends.Each(func(end kadm.ListedOffset) { written += int(end.Offset) })
		client.AddConsumeTopics(name)
		return l.readRecords(ctx, client, written)
	})
}

func (l *ledger) readRecords(ctx context.Context, client *kgo.Client, written int) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for l.count < written {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return err
		}
		for r := range fetches.RecordsAll() {
			if err := l.enter(r.Value); err != nil {
				return err
			}
		}
	}
	return nil
}
