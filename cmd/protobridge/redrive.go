package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/monitor"
	"github.com/protobridge/protobridge/internal/pipeline"
	"github.com/protobridge/protobridge/internal/secret"
	"github.com/protobridge/protobridge/internal/sink"
)

func redrive(ctx context.Context, a *app) error { return a.runRedrive(ctx, false) }

func redriveDryRun(ctx context.Context, a *app) error { return a.runRedrive(ctx, true) }

func (a *app) runRedrive(ctx context.Context, dryRun bool) error {
	to, err := a.openSink()
	if err != nil {
		return err
	}
	defer to.Close()
	store, ok := to.Sink.(sink.LetterStore)
	if !ok {
		return fault.Setup("SINK", "%s keeps no list of dead letters to redrive: replay the records instead, "+
			"with a new PROTOBRIDGE_GROUP_ID and PROTOBRIDGE_START_FROM", to.kind)
	}
	from, err := a.openSource(to)
	if err != nil {
		return err
	}
	options := pipeline.RedriveOptions{DryRun: dryRun, Progress: a.newRedriveProgress()}
	if err := a.monitor.Retry(ctx, monitor.Source, func() (err error) {
		options.IsSelected, err = from.selectTopics(ctx)
		return err
	}); err != nil {
		return err
	}
	startSink, summary := to.Prepare, "%d of %d dead letters are rows now\n"
	if dryRun {
		startSink, summary = to.Check, "dry run: %d of %d dead letters would become rows\n"
	}
	if err := a.waitForServers(ctx, from, startSink); err != nil {
		return err
	}

	result, err := a.newPipeline(from, to, nil).Redrive(ctx, store, options)
	a.screen.endProgress()
	fmt.Printf(summary, result.Rows, result.Total)
	for _, cause := range slices.Sorted(maps.Keys(result.Left)) {
		fmt.Printf("%d stay with cause %s, such as %s\n", result.Left[cause], cause, secret.Mask(result.Examples[cause]))
	}
	if ctx.Err() != nil {
		return fmt.Errorf("%w; run redrive again for the rest", context.Cause(ctx))
	}
	return err
}

// newRedriveProgress returns a callback that draws a bar on a terminal, and logs elsewhere.
func (a *app) newRedriveProgress() func(done, total int) {
	loggedAt := time.Now()
	return func(done, total int) {
		if a.screen.terminal {
			a.screen.progress(int64(done), int64(total))
		} else if time.Since(loggedAt) > 5*time.Second {
			loggedAt = time.Now()
			a.monitor.Log.Info("redriving", "done", done, "of", total)
		}
	}
}
