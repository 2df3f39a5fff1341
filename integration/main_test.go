package integration

import (
	"flag"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"testing"
)

var binDir string

func TestMain(m *testing.M) {
	// The tests mostly wait, so more of them run at once than there are cores.
	// A -parallel on the command line is parsed later, and wins.
	err := flag.Set("test.parallel", "8")
	if err == nil {
		binDir, err = os.MkdirTemp("", "protobridge-bin")
	}
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(binDir)
	m.Run()
}

// long is whether to run the proofs that take minutes.
var long = os.Getenv("TEST_LONG") == "true"

func needLong(t *testing.T) {
	t.Helper()
	if !long {
		t.Skip("runs with TEST_LONG=true")
	}
}

// A build makes the binary on first use, and returns its path.
type build func() (string, error)

var (
	// testBuild has the race detector if the tests do.
	testBuild build = sync.OnceValues(func() (string, error) {
		info, ok := debug.ReadBuildInfo()
		if ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
			return compile("race", "-race")
		}
		return plainBuild()
	})
	// plainBuild is for measuring memory, which the race detector multiplies.
	plainBuild build = sync.OnceValues(func() (string, error) { return compile("plain", "-race=false") })
)

func compile(name, race string) (string, error) {
	// go test reuses a result until a file that the test looked at changes.
	for _, sources := range []string{"../cmd", "../internal", "../go.mod"} {
		if err := filepath.WalkDir(sources, func(_ string, _ fs.DirEntry, err error) error { return err }); err != nil {
			return "", err
		}
	}
	path := filepath.Join(binDir, name, "protobridge")
	if output, err := exec.Command("go", "build", race, "-o", path, "../cmd/protobridge").CombinedOutput(); err != nil {
		return "", fmt.Errorf("go build: %w\n%s", err, output)
	}
	return path, nil
}

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
