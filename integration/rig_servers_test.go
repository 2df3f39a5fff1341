package integration

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/protobridge/protobridge/internal/testenv"
)

// An ownServer is a real server that one test has to itself, to crash or to secure.
type ownServer struct {
	t         *testing.T
	name, dir string
	env       []string
	// address is the value of the server's TEST_ variable.
	address string
}

// ownKafka takes the variables that scripts/servers describes.
func ownKafka(t *testing.T, env ...string) *ownServer {
	testenv.Need(t, "TEST_KAFKA_CLASSPATH")
	return newOwnServer(t, "kafka", "TEST_KAFKA_BROKERS", env)
}

func ownPostgres(t *testing.T) *ownServer {
	testenv.Need(t, "TEST_POSTGRES_BIN")
	return newOwnServer(t, "postgres", "TEST_POSTGRES_URL", nil)
}

func newOwnServer(t *testing.T, name, variable string, env []string) *ownServer {
	// PostgreSQL may run as another user, who cannot enter t.TempDir.
	dir, err := os.MkdirTemp("", "protobridge-"+name)
	noError(t, err)
	s := &ownServer{t: t, name: name, dir: dir, env: env}
	// Its input also ends when the tests time out or are interrupted, which skips every Cleanup.
	janitor := exec.Command("sh", "-c", `trap '' INT; cat; ../scripts/servers stop "$0" "$1" && rm -rf "$0"`, dir, name)
	alive, err := janitor.StdinPipe()
	noError(t, err)
	noError(t, janitor.Start())
	t.Cleanup(func() { noError(t, errors.Join(alive.Close(), janitor.Wait())) })
	quoted := regexp.MustCompile(variable + "=(.*)").FindStringSubmatch(s.script("start"))[1]
	s.address = strings.ReplaceAll(quoted, `\`, "")
	return s
}

func (s *ownServer) crash()   { s.script("stop") }
func (s *ownServer) restart() { s.script("start") }

// shutDown sends SIGTERM, on which a broker hands its partitions over, and waits for the end.
func (s *ownServer) shutDown() {
	const script = `pid=$(cat "$0/pid") && kill "$pid" && while grep -qsF "$0" "/proc/$pid/cmdline"; do sleep 0.1; done`
	outputOf(s.t, exec.Command("sh", "-c", script, filepath.Join(s.dir, s.name)))
}

func (s *ownServer) script(verb string) string {
	s.t.Helper()
	script := exec.Command("../scripts/servers", verb, s.dir, s.name)
	script.Env = append(os.Environ(), s.env...)
	return outputOf(s.t, script)
}

// outputOf runs a tool that must succeed.
func outputOf(t *testing.T, tool *exec.Cmd) string {
	t.Helper()
	output, err := tool.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %v\n%s", tool.Args, err, tail(string(output)))
	}
	return string(output)
}
