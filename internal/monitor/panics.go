package monitor

import (
	"fmt"
	"runtime"
	"strings"

	"github.com/protobridge/protobridge/internal/fault"
)

// maxStackFrames keeps a panic deep in a recursive type readable.
const maxStackFrames = 48

// ReportPanic turns what recover returned into a bad record of the cause
// fault.Internal. It logs the stack once for each line that panics, unless m is
// nil. Call it from the deferred function, while the stack is intact.
func (m *Monitor) ReportPanic(recovered any) error {
	// Only the runtime's own messages are known to hold no payload.
	message := fmt.Sprintf("panic of type %T", recovered)
	if failure, ok := recovered.(runtime.Error); ok {
		message = failure.Error()
	}
	site, stack := formatPanicStack()
	if m != nil {
		if _, isLogged := m.panicSites.LoadOrStore(site, true); !isLogged {
			m.Log.Error("a decoder panicked, which is a bug in protobridge; such records become dead letters", "panic", message, "stack", stack)
		}
	}
	return fault.Record(fault.Internal, "internal error in %s: %s", site.function, message)
}

type panicSite struct {
	function string
	line     int
}

// formatPanicStack lists the frames from the one that panicked outwards. Unlike
// debug.Stack it prints no arguments, which can be payload.
func formatPanicStack() (site panicSite, stack string) {
	var counters [maxStackFrames]uintptr
	frames := runtime.CallersFrames(counters[:runtime.Callers(1, counters[:])])
	var text strings.Builder
	for hasPanicked, more := false, true; more; {
		var frame runtime.Frame
		switch frame, more = frames.Next(); {
		case frame.Function == "runtime.gopanic":
			// The frames so far are deferred functions, which may have panicked again.
			hasPanicked, site = true, panicSite{}
			text.Reset()
		case hasPanicked && !strings.HasPrefix(frame.Function, "runtime."):
			if site.function == "" {
				site = panicSite{frame.Function[strings.LastIndexByte(frame.Function, '/')+1:], frame.Line}
			}
			fmt.Fprintf(&text, "%s\n\t%s:%d\n", frame.Function, frame.File, frame.Line)
		}
	}
	return site, text.String()
}
