package kafka

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/protobridge/protobridge/internal/monitor"
	"github.com/protobridge/protobridge/internal/progress"
	"github.com/protobridge/protobridge/internal/source/kafka/batches"
)

// A fetcher reads the partitions that one broker leads. It has its own
// connection, as a fetch that waits for records would hold up other calls.
type fetcher struct {
	*session
	address string
	conn    *connection
	reader  batches.Reader
	// expansion is by how much the last response's records grew when decompressed.
	expansion float64

	// session.mu guards these.
	own   []*partition // in the order of their turn
	swept time.Time
}

func (f *fetcher) run() {
	f.conn = f.connect(f.ctx, f.address)
	defer f.conn.close()
	for {
		r, ok := f.choose()
		if !ok {
			return
		}
		wasOpen := f.conn.isOpen()
		got, err := f.conn.fetch(r)
		if wasOpen && isHangUp(err) {
			f.handleHangUp()
			continue
		}
		if err == nil {
			err = f.accept(r, got)
		}
		if err != nil {
			f.failed(err)
		} else if got.throttle > 0 {
			f.Monitor.Tell("a broker's quota holds back the fetch", 1, "broker", f.address, "pause", got.throttle)
			monitor.Sleep(f.ctx, got.throttle)
		}
	}
}

// handleHangUp follows a connection that the broker has closed. That is routine, but it may have restarted.
func (f *fetcher) handleHangUp() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, p := range f.own {
		p.requireVerification()
	}
}

// failed hands all partitions back, as their leader may have changed.
func (f *fetcher) failed(err error) {
	f.conn.close()
	f.mu.Lock()
	defer f.mu.Unlock()
	for len(f.own) > 0 {
		f.loseLeader(f.own[0], fmt.Errorf("broker %s: %w", f.address, err))
	}
}

// An outcome is what a response holds for one partition.
type outcome struct {
	want
	block  *kmsg.FetchResponseTopicPartition
	set    batches.Set
	sample *progress.Sample // for want.isSample; nil if the response does not tell
	err    error            // of the first batch
}

func (o *outcome) code() sarama.KError { return sarama.KError(o.block.ErrorCode) }
func (o *outcome) served() bool        { return o.set.Next > o.offset || o.sample != nil }

// mayBeOutside reports whether the response suggests that the log does not hold the offset.
func (o *outcome) mayBeOutside() bool {
	return o.code() == sarama.ErrOffsetOutOfRange || o.isSample && o.code() == sarama.ErrNoError && o.block.HighWatermark <= o.offset
}

// isCurrent reports whether the partition still is as the request found it. The caller holds mu.
func (o *outcome) isCurrent() bool {
	return o.wasRewinds == o.rewinds && o.wasVerification == o.verification && (o.isSample || o.offset == o.next)
}

// read takes records from the response until they fill the request's room.
// What is left over is fetched again.
func (f *fetcher) read(r request, got response) (outcomes []outcome) {
	wire, expanded, isFirst, sampled := 0, 0, true, false
	for _, w := range r.wants {
		o := outcome{want: w, block: got.blocks[w.place]}
		if o.block == nil {
			continue
		}
		switch {
		case o.code() != sarama.ErrNoError:
		case w.isSample:
			f.readSample(&o, isFirst)
			sampled = sampled || o.served()
		case len(o.block.RecordBatches) > 0 && expanded < r.room:
			o.set, o.err = f.reader.Read(o.block, w.offset, r.room-expanded)
			wire, expanded = wire+o.set.Wire, expanded+o.set.Expanded()
		}
		outcomes, isFirst = append(outcomes, o), isFirst && len(o.block.RecordBatches) == 0
	}
	if wire > 0 {
		f.expansion = float64(expanded) / float64(wire)
	}
	if wire > 0 || sampled {
		return outcomes
	}
	// A broker sends at least one batch whole.
	if i := slices.IndexFunc(outcomes, func(o outcome) bool { return len(o.block.RecordBatches) > 0 }); i >= 0 && outcomes[i].err == nil {
		outcomes[i].err = fmt.Errorf("the batch at offset %d is cut short", outcomes[i].offset)
	}
	return outcomes
}

// readSample sets the outcome's sample. isFirst says that no records precede its block in the response.
func (f *fetcher) readSample(o *outcome, isFirst bool) {
	sample, ok, err := f.reader.Sample(o.block, o.offset)
	// The first partition that has any batch gets one, so compaction has emptied the rest of this log.
	isEmptied := isFirst && len(o.block.RecordBatches) == 0 && o.offset < o.block.LastStableOffset
	if o.err = err; ok || isEmptied {
		o.sample = &sample
	}
}

// accept queues a response's records.
func (f *fetcher) accept(r request, got response) error {
	outcomes := f.read(r, got)
	involved := map[string]bool{}
	var outOfRange []want
	for _, o := range outcomes {
		if o.mayBeOutside() {
			outOfRange, involved[o.topic] = append(outOfRange, o.want), true
		} else if o.served() {
			involved[o.topic] = true
		}
	}
	outside := f.confirmOutside(outOfRange)
	// A fetch goes by name, so it may have read a new topic at the old one's
	// offsets. The id is asked for afterwards, and of the same broker.
	var topics catalogue
	if len(involved) > 0 {
		var err error
		if topics, err = f.describe(f.conn.broker, slices.Collect(maps.Keys(involved))); err != nil {
			return err
		}
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	for _, o := range outcomes {
		if involved[o.topic] && topics.replaces(o.topic, o.uuid) {
			f.Monitor.Log.Info("topic was deleted or created again", "topic", o.topic)
			f.end(errRejoin)
			break
		}
	}
	if f.ctx.Err() != nil {
		return nil
	}
	served := map[*partition]bool{}
	for _, o := range outcomes {
		if topic := topics[o.topic]; involved[o.topic] && topic.partitions == 0 {
			f.loseLeader(o.partition, topic.code) // the records may be another topic's
		} else if o.isCurrent() {
			f.apply(o, outside)
			served[o.partition] = o.served()
		}
	}
	f.toBack(served)
	f.foundLeaders()
	f.mu.Changed()
	return nil
}

// apply acts on one partition's part of a response. The caller holds mu.
func (f *fetcher) apply(o outcome, outside map[place]logBounds) {
	p := o.partition
	if log, ok := outside[p.place]; ok {
		f.applyOutside(o.want, log)
		return
	}
	switch o.code() {
	case sarama.ErrNoError:
		p.end, p.newest = o.block.LastStableOffset, o.block.LastStableOffset
		p.lost, p.lostAgain = false, false
		if len(f.waits) > 0 {
			f.resumeLocked("reading topic " + p.topic)
		}
		switch {
		case o.sample != nil:
			p.logStart = o.block.LogStartOffset
			p.verification.Compare(*o.sample)
			f.resumeLocked(p.reading())
		case o.served():
			f.enqueue(p, o.set)
			f.skipCovered(p)
		case o.err != nil:
			f.pause(p, p.reading(), o.err)
		}
	case sarama.ErrTopicAuthorizationFailed:
		f.pause(p, "reading topic "+p.topic, errors.New("no right to read the topic: grant it, or add the topic to PROTOBRIDGE_TOPIC_EXCLUDE"))
	default:
		f.loseLeader(p, o.code())
	}
}
