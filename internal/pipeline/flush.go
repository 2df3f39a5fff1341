package pipeline

import (
	"context"
	"time"
)

// schedule follows every change to a lane.
func (p *Pipeline) schedule(l *lane, maxSize int) {
	wait := p.FlushInterval
	if l.pending.size >= maxSize {
		wait = 0
	}
	p.flushBy(l, time.Now().Add(wait))
}

// flushBy sees to it that what the lane holds is being flushed by the given time.
func (p *Pipeline) flushBy(l *lane, due time.Time) {
	if l.pending.size == 0 {
		return
	}
	if l.due.IsZero() || due.Before(l.due) {
		if l.due = due; l.timer != nil {
			l.timer.Stop()
		}
		l.timer = time.AfterFunc(time.Until(due), func() {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.flushIfDue(l)
		})
	}
	p.flushIfDue(l)
}

func (p *Pipeline) flushIfDue(l *lane) {
	if l.busy || l.pending.size == 0 || time.Now().Before(l.due) {
		return
	}
	l.timer.Stop()
	go p.flush(p.flushCtx, l, l.pending)
	l.busy, l.pending, l.due = true, unit{}, time.Time{}
	p.mu.Changed()
}

// flush makes a unit durable, and answers its runs.
func (p *Pipeline) flush(ctx context.Context, l *lane, u unit) {
	written, err := p.makeDurable(ctx, l, &u)
	if err != nil {
		p.discard(ctx, l, err)
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	l.busy = false
	p.releaseMemory(l, &u)
	if l.state.healthy = err == nil; err == nil {
		p.report(l, written)
	}
	u.answer(err)
	if err != nil {
		p.fail(l, err)
	} else if l.idle() {
		l.settle()
	}
	p.flushIfDue(l)
	p.mu.Changed()
}

// makeDurable leaves the bound on concurrent writes of gathered rows to the
// sink, which knows the topics that wait for DDL or for a stalled table.
func (p *Pipeline) makeDurable(ctx context.Context, l *lane, u *unit) (tally, error) {
	if !p.Gather {
		p.flushing <- struct{}{}
		defer func() { <-p.flushing }()
	}
	switch {
	case ctx.Err() != nil:
		return tally{}, ctx.Err()
	case p.Gather:
		return p.store(ctx, join(u.chunks), p.Sink.Write)
	}
	return u.spooled, p.call(ctx, func() error { return p.spooler.Flush(ctx, l.topic, l.partition) })
}
