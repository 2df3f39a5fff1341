package tables

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/sink"
	"github.com/protobridge/protobridge/internal/source"
)

// A viewless warehouse has a table whose views were dropped. It lists the calls that look after views.
type viewless struct {
	mu    sync.Mutex
	calls []string
}

func (v *viewless) note(call string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.calls = append(v.calls, call)
}

func (v *viewless) Prepare(context.Context) ([]string, error) {
	v.note("Prepare")
	return []string{"orders"}, nil
}

func (v *viewless) Refresh(_ context.Context, table string) error {
	v.note("Refresh " + table)
	return nil
}

func (*viewless) Open(context.Context, source.Topic) (string, error) { return "orders", nil }
func (*viewless) Record(context.Context, string, []*Layout) error    { return nil }
func (*viewless) Insert(context.Context, *Load) error                { return nil }

func TestOnlyABusyWriterLooksForDroppedViews(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		warehouse := new(viewless)
		writer := NewWriter(warehouse, Options{})
		for range 90 {
			if err := writer.Write(t.Context(), &sink.Batch{Rows: []sink.Row{{}}}); err != nil {
				t.Fatal(err)
			}
			time.Sleep(time.Second)
		}
		time.Sleep(time.Hour)
		writer.Close()
		if want := []string{"Prepare", "Refresh orders"}; !slices.Equal(warehouse.calls, want) {
			t.Errorf("calls in 90 busy seconds and an idle hour: %q, want %q", warehouse.calls, want)
		}
	})
}

// A fakeWarehouse names each table after its topic, and fails a step with the result of onStep.
type fakeWarehouse struct {
	viewless
	onStep func(ctx context.Context, step, table string) error
}

func (f *fakeWarehouse) Open(ctx context.Context, topic source.Topic) (string, error) {
	return topic.Name, f.onStep(ctx, "Open", topic.Name)
}

func (f *fakeWarehouse) Record(ctx context.Context, table string, _ []*Layout) error {
	return f.onStep(ctx, "Record", table)
}

func (f *fakeWarehouse) Insert(ctx context.Context, load *Load) error {
	return f.onStep(ctx, "Insert", load.Table)
}

func newBatch(topic string) *sink.Batch {
	return &sink.Batch{Topic: source.Topic{Name: topic}, Rows: []sink.Row{{Schema: &decode.Schema{Type: &decode.Type{Name: "T"}}}}}
}

func TestNoRowIsInsertedBeforeItsLayout(t *testing.T) {
	var steps []string
	failure := fault.Outage("down")
	results := []error{nil, failure, nil, nil, nil, ErrTableChanged, nil, nil, nil}
	writer := NewWriter(&fakeWarehouse{onStep: func(_ context.Context, step, _ string) error {
		steps = append(steps, step)
		return results[len(steps)-1]
	}}, Options{})
	defer writer.Close()
	for _, want := range []error{failure, nil, nil} {
		if err := writer.Write(t.Context(), newBatch("orders")); !errors.Is(err, want) {
			t.Errorf("Write: %v, want %v", err, want)
		}
	}
	if want := []string{"Open", "Record", "Open", "Record", "Insert", "Insert", "Open", "Record", "Insert"}; !slices.Equal(steps, want) {
		t.Errorf("steps: %q, want %q", steps, want)
	}
}

func TestStalledStepsLeaveAConnectionToHealthyTopics(t *testing.T) {
	for _, stalledStep := range []string{"Open", "Record", "Insert"} {
		synctest.Test(t, func(t *testing.T) {
			writer := NewWriter(&fakeWarehouse{onStep: func(ctx context.Context, step, table string) error {
				if step != stalledStep || table == "healthy" {
					return nil
				}
				<-ctx.Done()
				return fault.Outage("%w", ctx.Err())
			}}, Options{})
			defer writer.Close()
			err := writer.Write(t.Context(), newBatch("healthy"))
			var stalled sync.WaitGroup
			for i := range 20 {
				stalled.Go(func() {
					err := writer.Write(t.Context(), newBatch(fmt.Sprint(i)))
					if _, isTimeout := errors.AsType[*sink.TimeoutError](err); !fault.IsOutage(err) || isTimeout != (stalledStep == "Insert") {
						t.Errorf("a stalled %s: %#v", stalledStep, err)
					}
				})
			}
			synctest.Wait()
			start := time.Now()
			if err := errors.Join(err, writer.Write(t.Context(), newBatch("healthy"))); err != nil || time.Since(start) > 0 {
				t.Errorf("beside a stalled %s, a healthy topic waited %s: %v", stalledStep, time.Since(start), err)
			}
			stalled.Wait()
		})
	}
}
