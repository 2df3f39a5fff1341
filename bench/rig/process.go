package rig

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/procfs"
)

// patience ends a run that hangs.
const patience = 10 * time.Minute

// Usage is what one run took, from the start of the process to its exit.
type Usage struct {
	Records    int
	CPU, Wall  time.Duration
	PeakMemory uint64 // resident bytes; 0 where there is no /proc
}

// PerCPUSecond returns the records for each second of user and system time.
func (u Usage) PerCPUSecond() float64 { return float64(u.Records) / u.CPU.Seconds() }

// PerSecond returns the records for each second on the clock.
func (u Usage) PerSecond() float64 { return float64(u.Records) / u.Wall.Seconds() }

// A Program reads a topic.
type Program struct {
	binary   string
	args     func(*Topic) []string
	settings []string
}

// Product is protobridge with some settings, such as "CLOUDEVENTS=true".
func Product(settings ...string) Program {
	return Program{binary: "protobridge", args: func(*Topic) []string { return nil }, settings: settings}
}

// Stock is the stock consumer, with hyperpb or dynamicpb.
func Stock(library string) Program {
	return Program{binary: "consumer", args: func(t *Topic) []string {
		return []string{"-library", library, "-records", strconv.Itoa(t.Records)}
	}}
}

// command inherits no variable, so that the caller's settings and cloud credentials play no part.
func (t *Topic) command(ctx context.Context, p Program, env ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, t.rig.path(p.binary), p.args(t)...)
	// A build with the race detector would otherwise sleep for a second at exit.
	cmd.Env = append([]string{"TMPDIR=" + t.rig.dir, "GORACE=atexit_sleep_ms=0"}, env...)
	for _, setting := range append([]string{
		"BROKERS=" + strings.Join(t.rig.brokers, ","), "REGISTRY_URL=" + t.registry.URL(), "TOPIC_PATTERN=" + t.name,
		"GROUP_ID=" + freshName(), "TIMESTAMP_MODE=" + t.load.Mode.String(), "LOG_LEVEL=error",
	}, p.settings...) {
		cmd.Env = append(cmd.Env, "PROTOBRIDGE_"+setting)
	}
	return cmd
}

// Drain runs a program over the whole backlog as a new group, and checks its standard output.
func (t *Topic) Drain(ctx context.Context, p Program) (Usage, error) {
	return t.drain(ctx, p, t.checkStreams)
}

func (t *Topic) drain(ctx context.Context, p Program, read func(*ledger) error, env ...string) (Usage, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	stdout, err := os.Create(t.rig.path("stdout"))
	if err != nil {
		return Usage{}, err
	}
	defer stdout.Close()
	stderr, err := os.Create(t.rig.path("stderr"))
	if err != nil {
		return Usage{}, err
	}
	defer stderr.Close()
	cmd := t.command(ctx, p, append(env, "PROTOBRIDGE_STOP_AT_END=true")...)
	cmd.Stdout, cmd.Stderr = stdout, stderr
	usage, err := measure(cmd)
	if err != nil {
		log, _ := os.ReadFile(stderr.Name()) // the run's own error matters more
		return usage, fmt.Errorf("%s: %w\n%s", p.binary, err, log[max(0, len(log)-2000):])
	}
	usage.Records = t.Records
	l := newLedger(t)
	if err := read(l); err != nil {
		return usage, fmt.Errorf("%s: %w", p.binary, err)
	}
	return usage, l.complete()
}

// checkStreams reads standard error too: it holds the dead letters, and a line of the log there is a failure.
func (t *Topic) checkStreams(l *ledger) error {
	for _, name := range []string{"stdout", "stderr"} {
		file, err := os.Open(t.rig.path(name))
		if err != nil {
			return err
		}
		err = l.read(file)
		file.Close()
		if err != nil {
			return err
		}
	}
	return nil
}

// measure polls for the peak of memory, since the one that wait reports starts from the parent's.
func measure(cmd *exec.Cmd) (u Usage, err error) {
	start := time.Now()
	if err := cmd.Start(); err != nil {
		return u, err
	}
	exited := make(chan error)
	go func() { exited <- cmd.Wait() }()
	for tick := time.Tick(10 * time.Millisecond); ; {
		u.PeakMemory = max(u.PeakMemory, peakMemory(cmd.Process.Pid))
		select {
		case <-tick:
		case err := <-exited:
			u.Wall, u.CPU = time.Since(start), cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime()
			return u, err
		}
	}
}

func peakMemory(pid int) uint64 {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return 0
	}
	status, _ := process.NewStatus() // zero if the process has just gone
	return status.VmHWM
}
