package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/protobridge/protobridge/internal/monitor"
)

// stopWithin ends the process after a signal even if a server hangs. Nothing
// is lost by that: what was not committed is read again.
const stopWithin = 9 * time.Second

var errSignal = errors.New("stopped by a signal")

// untilSignal returns a context that ends with errSignal. The process exits
// with status if it is still there after stopWithin. A second signal ends it at once.
func untilSignal(m *monitor.Monitor, status int) context.Context {
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM, os.Interrupt)
	go func() {
		<-signals
		// timeout(1) and other wrappers signal the process and then its group, which is no second signal.
		time.AfterFunc(time.Second, func() { signal.Stop(signals) })
		cancel(errSignal)
		time.Sleep(stopWithin)
		go m.Log.Warn("a server or the sink does not answer; what was not committed will be read again") // the log itself may be stuck
		time.Sleep(100 * time.Millisecond)
		os.Exit(status)
	}()
	return ctx
}
