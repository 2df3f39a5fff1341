package main

import (
	"context"

	"github.com/protobridge/protobridge/internal/config"
	"github.com/protobridge/protobridge/internal/monitor"
	"github.com/protobridge/protobridge/internal/pipeline"
	"github.com/protobridge/protobridge/internal/row"
)

// app is what every command starts from.
type app struct {
	*config.Config
	monitor *monitor.Monitor
	screen  *screen
}

func (a *app) format() row.Format {
	return row.Format{Timestamps: a.Timestamps(), Bare: !bool(a.Envelope), Monitor: a.monitor}
}

// prepare waits for the registry and the sink, so that a wrong set-up shows before the group is joined.
func (a *app) prepare(ctx context.Context, from *origin, to *destination) error {
	return a.waitForServers(ctx, from, to.Prepare)
}

func (a *app) waitForServers(ctx context.Context, from *origin, startSink func(context.Context) error) error {
	if from.checkRegistry != nil {
		if err := a.monitor.Retry(ctx, monitor.Registry, func() error { return from.checkRegistry(ctx) }); err != nil {
			return err
		}
	}
	return a.monitor.Retry(ctx, monitor.Sink, func() error { return startSink(ctx) })
}

func (a *app) newPipeline(from *origin, to *destination, stop func(error)) *pipeline.Pipeline {
	interval := to.interval
	if a.FlushInterval.IsSet {
		interval = a.FlushInterval.Duration
	}
	return pipeline.New(pipeline.Options{
		Resolver: from.resolver, Format: a.format(), Sink: to.Sink,
		Gather: interval > 0 || to.exactlyOnce(), FlushInterval: interval, BufferSize: rowBuffer(a.Config),
		Monitor: a.monitor, Stop: stop,
	})
}
