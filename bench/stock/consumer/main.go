// Command consumer is what one would write in place of protobridge: franz-go,
// a stock library and a goroutine for each partition, printing the same rows.
//
// It is spared all that would slow it: it knows only the first message of
// schema 1, and no headers, dead letters or metrics.
package main

import (
	"context"
	"flag"
	"io"
	"io/fs"
	"log"
	"math"
	"os"
	"runtime/debug"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/protobridge/protobridge/bench/stock"
)

const schemaID = 1

func main() {
	name := flag.String("library", "hyperpb", "hyperpb or dynamicpb")
	records := flag.Int("records", math.MaxInt, "exit after this many records")
	flag.Parse()
	library, ok := map[string]stock.Library{"hyperpb": stock.Hyperpb, "dynamicpb": stock.Dynamicpb}[*name]
	if !ok {
		log.Fatalf("no library is called %q", *name)
	}
	debug.SetGCPercent(stock.GCPercent)
	if err := consume(context.Background(), library, *records); err != nil {
		log.Fatal(err)
	}
}

// setting reads the product's own variables, so that both are started alike.
func setting(name string) string { return os.Getenv("PROTOBRIDGE_" + name) }

func consume(ctx context.Context, library stock.Library, records int) error {
	message, err := fetchMessage(ctx)
	if err != nil {
		return err
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(strings.Split(setting("BROKERS"), ",")...), kgo.ConsumerGroup(setting("GROUP_ID")),
		kgo.ConsumeRegex(), kgo.ConsumeTopics("^"+setting("TOPIC_PATTERN")+"$"))
	if err != nil {
		return err
	}
	defer client.Close()
	newConverter := library(message)
	for records > 0 {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return err
		}
		var workers errgroup.Group
		fetches.EachPartition(func(p kgo.FetchTopicPartition) {
			workers.Go(func() error { return printRows(p.Records, string(message.FullName()), newConverter()) })
		})
		if err := workers.Wait(); err != nil {
			return err
		}
		records -= fetches.NumRecords()
	}
	return client.CommitUncommittedOffsets(ctx)
}

func fetchMessage(ctx context.Context) (protoreflect.MessageDescriptor, error) {
	registry, err := sr.NewClient(sr.URLs(setting("REGISTRY_URL")))
	if err != nil {
		return nil, err
	}
	schema, err := registry.SchemaByID(ctx, schemaID)
	if err != nil {
		return nil, err
	}
	file, err := stock.Compile(schema.Schema, func(string) (io.ReadCloser, error) { return nil, fs.ErrNotExist })
	if err != nil {
		return nil, err
	}
	return file.Messages().Get(0), nil
}
