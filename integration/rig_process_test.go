package integration

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

// A process is one run of the binary.
type process struct {
	rig    *rig
	cmd    *exec.Cmd
	dir    string
	http   string
	exited chan struct{}
	// daemon is set while the test counts on the process to keep running.
	daemon bool
}

// command starts the binary. It inherits nothing of the test's environment.
func (r *rig) command(args []string, settings ...string) *process {
	r.t.Helper()
	path, err := r.build()
	noError(r.t, err)
	p := &process{rig: r, cmd: exec.Command(path, args...), dir: r.t.TempDir(), exited: make(chan struct{})}
	p.cmd.Env = []string{"TMPDIR=" + p.dir, "GORACE=halt_on_error=1 atexit_sleep_ms=0", "AWS_EC2_METADATA_DISABLED=true"}
	p.cmd.Env = append(p.cmd.Env, r.environment...)
	for _, setting := range slices.Concat(r.settings, settings) {
		p.cmd.Env = append(p.cmd.Env, "PROTOBRIDGE_"+setting)
	}
	create := func(name string, mode int) *os.File {
		file, err := os.OpenFile(filepath.Join(p.dir, name), os.O_CREATE|mode, 0o600)
		noError(r.t, err)
		r.t.Cleanup(func() { file.Close() })
		return file
	}
	p.cmd.Stdout, p.cmd.Stderr = create("stdout", os.O_WRONLY), create("stderr", os.O_WRONLY)
	if r.readOnlyStdout {
		p.cmd.Stdout = create("stdout", os.O_RDONLY)
	}
	noError(r.t, p.cmd.Start())
	go func() {
		_ = p.cmd.Wait() // The status is in ProcessState.
		close(p.exited)
	}()
	if deadline, ok := r.t.Deadline(); ok { // A time-out of the tests skips every Cleanup.
		lastMoment := time.AfterFunc(time.Until(deadline)-time.Second, func() { _ = p.cmd.Process.Kill() })
		r.t.Cleanup(func() { lastMoment.Stop() })
	}
	index := len(r.processes)
	r.processes = append(r.processes, p)
	r.t.Cleanup(func() {
		p.kill()
		p.wantClean(p.stdout() + p.stderr())
		if r.t.Failed() {
			r.t.Logf("process %d %v %v, %v:\n%s", index, args, settings, p.cmd.ProcessState, tail(p.stderr()))
		}
	})
	return p
}

// start runs the daemon, with its probes on.
func (r *rig) start(settings ...string) *process {
	r.t.Helper()
	address := freeAddress()
	p := r.command(nil, append([]string{"HTTP_ADDR=" + address}, settings...)...)
	p.http, p.daemon = "http://"+address, true
	return p
}

// run reads the topics to their end, and expects success.
func (r *rig) run(settings ...string) *process {
	r.t.Helper()
	return r.command(nil, append([]string{"STOP_AT_END=true"}, settings...)...).wantExit(0)
}

func (p *process) done() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

func (p *process) died() bool { return p.daemon && p.done() }

// wantExit waits for the process to end.
func (p *process) wantExit(status int) *process {
	p.rig.t.Helper()
	p.daemon = false
	p.rig.eventually("the process to end", p.done)
	if p.cmd.ProcessState.ExitCode() != status {
		p.rig.t.Fatalf("%v, want exit status %d", p.cmd.ProcessState, status)
	}
	return p
}

func (p *process) signal(signal syscall.Signal) {
	p.rig.t.Helper()
	noError(p.rig.t, p.cmd.Process.Signal(signal))
}

// stop sends SIGTERM, and expects success.
func (p *process) stop() {
	p.rig.t.Helper()
	p.awaitProbe("/healthz", http.StatusOK) // Before that, the signal has no handler.
	p.signal(syscall.SIGTERM)
	p.wantExit(0)
}

// kill sends SIGKILL.
func (p *process) kill() {
	if p.died() {
		p.rig.t.Errorf("the daemon ended by itself: %v", p.cmd.ProcessState)
	}
	p.daemon = false
	_ = p.cmd.Process.Kill() // It fails only if the process has ended.
	<-p.exited
}

func (p *process) stdout() string { return p.read("stdout") }
func (p *process) stderr() string { return p.read("stderr") }

func (p *process) read(name string) string {
	text, err := os.ReadFile(filepath.Join(p.dir, name))
	noError(p.rig.t, err)
	return string(text)
}

// rows returns what the process has written to standard output so far.
func (p *process) rows() []row { return parseRows(p.rig.t, p.stdout()) }

// wantClean checks what must hold for all output in every test.
func (p *process) wantClean(output string) {
	for _, unwanted := range append([]string{"DATA RACE", "panic: "}, p.rig.secrets...) {
		if i := strings.Index(output, unwanted); i >= 0 {
			p.rig.t.Errorf("the output holds %q:\n%s", unwanted, output[max(0, i-300):min(len(output), i+5000)])
		}
	}
}

// get returns status 0 while the process does not answer.
func (p *process) get(path string) (status int, body string) {
	response, err := (&http.Client{Timeout: 10 * time.Second}).Get(p.http + path)
	if err != nil {
		return 0, ""
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, ""
	}
	p.wantClean(string(text))
	return response.StatusCode, string(text)
}

// awaitProbe waits for an answer that has the status and holds the word, if one is given.
func (p *process) awaitProbe(path string, status int, word ...string) {
	p.rig.t.Helper()
	p.rig.eventually(fmt.Sprint(path, " to answer ", status, word), func() bool {
		got, body := p.get(path)
		return got == status && strings.Contains(body, strings.Join(word, ""))
	})
}

// metric sums the series of that name which have all the labels, each written name="value".
func (p *process) metric(name string, labels ...string) (sum float64) {
	_, body := p.get("/metrics")
	for line := range strings.Lines(body) {
		lacks := func(label string) bool { return !strings.Contains(line, label) }
		if (strings.HasPrefix(line, name+" ") || strings.HasPrefix(line, name+"{")) && !slices.ContainsFunc(labels, lacks) {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
			noError(p.rig.t, err)
			sum += value
		}
	}
	return sum
}

// awaitMetric waits for a metric to reach a value.
func (p *process) awaitMetric(atLeast float64, name string, labels ...string) {
	p.rig.t.Helper()
	p.rig.eventually(fmt.Sprint(name, labels, " to reach ", atLeast), func() bool { return p.metric(name, labels...) >= atLeast })
}

var addressesGiven sync.Map

// freeAddress picks a port below those that the kernel gives to clients, so
// that it stays free until its server listens.
func freeAddress() string {
	for {
		address := fmt.Sprint("127.0.0.1:", 10000+rand.IntN(22000))
		if _, given := addressesGiven.LoadOrStore(address, true); given {
			continue
		}
		if listener, err := net.Listen("tcp", address); err == nil {
			listener.Close()
			return address
		}
	}
}
