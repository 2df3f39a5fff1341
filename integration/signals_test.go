package integration

import (
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"
)

// silentServer accepts connections and never answers. The channel tells of the first.
func silentServer(t *testing.T) (address string, reached <-chan struct{}) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	noError(t, err)
	t.Cleanup(func() { listener.Close() })
	first := make(chan struct{})
	go func() {
		if conn, err := listener.Accept(); err == nil {
			defer conn.Close()
			close(first)
			<-t.Context().Done()
		}
	}()
	return listener.Addr().String(), first
}

func TestAnInterruptedCheckIsNoSuccess(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	address, reached := silentServer(t)
	check := r.command([]string{"check"}, "BROKERS="+address)
	<-reached
	check.signal(syscall.SIGINT)
	wantContains(t, check.wantExit(1).stderr(), "stopped by a signal")
}

func TestASignalThatComesTwiceAtOnceIsOne(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	address, reached := silentServer(t) // It makes the stop take a moment.
	daemon := r.start("BROKERS=" + address)
	<-reached
	daemon.awaitProbe("/readyz", http.StatusServiceUnavailable)
	daemon.signal(syscall.SIGTERM)
	time.Sleep(20 * time.Millisecond)              // The kernel would merge two that are pending.
	_ = daemon.cmd.Process.Signal(syscall.SIGTERM) // It fails only if the process has ended.
	wantContains(t, daemon.wantExit(0).stderr(), `"stopped"`)
}

func TestAClosedPipeIsAFailedWrite(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	topic := r.topic("events", 1)
	r.sendUnwanted(topic, 5)
	path, err := r.build()
	noError(t, err)
	reader, writer, err := os.Pipe()
	noError(t, err)
	defer writer.Close()
	reader.Close()

	var log strings.Builder
	daemon := exec.CommandContext(t.Context(), path)
	daemon.Stdout, daemon.Stderr, daemon.Env = writer, &log, []string{"PROTOBRIDGE_STOP_AT_END=true"}
	for _, setting := range r.settings {
		daemon.Env = append(daemon.Env, "PROTOBRIDGE_"+setting)
	}
	if err := daemon.Run(); daemon.ProcessState.ExitCode() != 1 || r.committed(topic) != 0 {
		t.Errorf("%v, with %d committed", err, r.committed(topic))
	}
	wantContains(t, log.String(), "broken pipe")
}
