// Protobridge delivers the events of Kafka topics to a warehouse as JSON rows.
package main

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/protobridge/protobridge/internal/config"
	"github.com/protobridge/protobridge/internal/demo"
	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/monitor"
	"github.com/protobridge/protobridge/internal/secret"
)

// Set by the linker. The image empties defaultSink, as its standard output is the log.
var (
	version     = ""
	defaultSink = config.Stdout
)

var usage = `protobridge delivers the events of Kafka topics to a warehouse as JSON rows.

Usage:
  protobridge                run the daemon
  protobridge demo [FORMAT]  run 50 sample events through a broker and a registry inside the process
                             (FORMAT: ` + strings.Join(demo.Formats, ", ") + `)
  protobridge check          try the source, the registry and the sink, and write nothing
  protobridge redrive        convert the dead letters of the configured topics again
      --dry-run              count what would convert, and write nothing
  protobridge version        print the version
  protobridge --help         print this and every setting

Exit status: 0 after SIGTERM or a finished run, 2 for a wrong setting, 1 otherwise.
`

func main() { os.Exit(run(os.Args[1:])) }

func run(args []string) int {
	line := strings.Join(args, " ")
	needs := config.Needs{Source: true, DefaultSink: defaultSink}
	var command func(context.Context, *app) error
	interrupted := 1 // the status of a command that a signal cuts short
	switch {
	case line == "":
		command, interrupted = daemon, 0
	case line == "check":
		command = check
	case line == "redrive":
		command = redrive
	case line == "redrive --dry-run":
		command = redriveDryRun
	case strings.HasSuffix(line, "help") || args[len(args)-1] == "-h":
		fmt.Print(usage, "\nSettings come from the environment. Each is shown with its default.\n", config.Help())
		return 0
	case line == "version" || line == "--version":
		fmt.Println("protobridge", buildVersion())
		return 0
	case args[0] == "demo" && len(args) <= 2:
		command, needs = runDemo(args[1:]), config.Needs{DefaultSink: config.Stdout}
	default:
		fmt.Fprintf(os.Stderr, "protobridge: unknown command %q; settings come from the environment\n\n%s", secret.MaskValue(line), usage)
		return 2
	}

	cfg, err := config.Load(needs)
	a := &app{Config: cfg, screen: newScreen(os.Stderr)}
	a.monitor = monitor.New(newLogger(cfg, a.screen))
	for name, nearest := range config.Unknown() {
		a.monitor.Log.Warn("this variable is no setting", "name", name, "nearest", nearest)
	}
	if err == nil {
		defer runtime.KeepAlive(tuneMemory(cfg))
		err = command(untilSignal(a.monitor, interrupted), a)
		a.screen.endProgress()
		a.monitor.Close()
	}
	if err == nil {
		return 0
	}
	for line := range strings.Lines(secret.Mask(err.Error()) + "\n") {
		fmt.Fprint(os.Stderr, "protobridge: ", line)
	}
	if fault.IsSetup(err) {
		return 2
	}
	return 1
}

func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		return info.Main.Version
	}
	return version
}
