package main

import (
	"context"
	"errors"
	"net"
	"net/http"
	"os/signal"
	"syscall"
	"time"

	"github.com/protobridge/protobridge/internal/fault"
)

func daemon(ctx context.Context, a *app) error {
	// A closed pipe is then a failed write, after which the daemon says so and leaves its group.
	signal.Ignore(syscall.SIGPIPE)
	to, err := a.openSink()
	if err != nil {
		return err
	}
	defer to.Close()
	return a.deliver(ctx, to)
}

// deliver runs the source into the sink until a signal, the end of a bounded run or a fatal error.
func (a *app) deliver(ctx context.Context, to *destination) error {
	from, err := a.openSource(to)
	if err != nil {
		return err
	}
	if a.HTTPAddr != "" {
		listener, err := net.Listen("tcp", a.HTTPAddr)
		if err != nil {
			return fault.Setup("HTTP_ADDR", "%w", err)
		}
		server := &http.Server{Handler: a.monitor.Handler(), ReadHeaderTimeout: 10 * time.Second}
		go server.Serve(listener) //nolint:errcheck // it ends with Close
		defer server.Close()
	}
	a.monitor.Log.Info("starting", "version", buildVersion(), "source", a.Source, "sink", to.kind, "group", a.GroupID)

	// A fatal error of the sink stops the source as a signal does, so that what is durable is committed.
	running, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	if err = a.prepare(running, from, to); err == nil {
		err = from.Run(running, a.newPipeline(from, to, stop))
	}
	if cause := context.Cause(running); cause != nil && (err == nil || errors.Is(err, context.Canceled)) {
		err = cause
	}
	if err != nil && !errors.Is(err, errSignal) {
		return err
	}
	records, letters, skipped := a.monitor.Totals()
	a.monitor.Log.Info("stopped", "records", records, "dead_letters", letters, "skipped", skipped)
	return nil
}
