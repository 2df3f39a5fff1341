package pipeline

import (
	"context"
	"errors"

	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/monitor"
	"github.com/protobridge/protobridge/internal/source"
)

// call makes a call to the sink, through any outage.
func (p *Pipeline) call(ctx context.Context, try func() error) error {
	return p.Monitor.Retry(ctx, monitor.Sink, func() error { return p.Monitor.Attend(monitor.Sink, try) })
}

// discard drops the lane's spool after an error. The lane must be busy.
func (p *Pipeline) discard(ctx context.Context, l *lane, err error) {
	if p.spooler != nil {
		p.spooler.Discard(l.topic, l.partition)
	}
	p.judge(ctx, l, err)
}

// fail ends the lane. Its rows are dropped, not kept for later, so that a
// paused topic holds no memory: the source reads them again.
func (p *Pipeline) fail(l *lane, err error) {
	p.releaseMemory(l, &l.pending)
	l.err = err
	l.settle()
	delete(p.lanes, l.laneKey)
}

// judge decides what an error that is no outage and no bad record means for the process.
func (p *Pipeline) judge(ctx context.Context, l *lane, err error) {
	switch {
	case ctx.Err() != nil:
	case errors.Is(err, source.ErrReplay):
		p.Monitor.Log.Info("the sink's progress has changed since it was read, by another instance or a restore; reading it again", "topic", l.topic.Name, "partition", l.partition)
	case fault.IsTopic(err):
		p.mu.Lock()
		defer p.mu.Unlock()
		p.paused[l.String()] = true
		p.Monitor.Wait(l.String(), err)
	default:
		p.Stop(err)
	}
}
