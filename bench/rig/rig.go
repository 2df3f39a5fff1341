// Package rig fills topics, runs programs on them, measures what they use and
// checks what they wrote.
package rig

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
)

const (
	module = "github.com/protobridge/protobridge"
	// With -race in GOFLAGS, Go checks pointers, and hyperpb reads past the end of a fetch.
	uncheckedHyperpb = "-gcflags=buf.build/go/hyperpb/...=-d=checkptr=0"
)

// A Rig is a broker, the programs to measure and a folder for their output.
type Rig struct {
	dir     string
	brokers []string
	cluster *kfake.Cluster // nil with real Kafka
}

// New builds the programs, and starts the embedded broker unless brokers
// lists real ones. The working directory must be in the benchmark's module.
func New(ctx context.Context, brokers string) (*Rig, error) {
	dir, err := os.MkdirTemp("", "protobridge-bench-")
	if err != nil {
		return nil, err
	}
	r := &Rig{dir: dir, brokers: strings.Split(brokers, ",")}
	if err = r.build(ctx); err == nil && brokers == "" {
		err = r.startBroker()
	}
	if err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

func (r *Rig) build(ctx context.Context) error {
	root, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", module).Output()
	if err != nil {
		return fmt.Errorf("find the product's source: %w", err)
	}
	// The product is built in its own module, so that no peer's needs change its libraries.
	for pkg, dir := range map[string]string{"./cmd/protobridge": strings.TrimSpace(string(root)), module + "/bench/stock/consumer": "."} {
		build := exec.CommandContext(ctx, "go", "build", "-C", dir, "-buildvcs=false", uncheckedHyperpb, "-o", r.dir, pkg)
		if output, err := build.CombinedOutput(); err != nil {
			return fmt.Errorf("build %s: %w\n%s", pkg, err, output)
		}
	}
	return nil
}

func (r *Rig) startBroker() (err error) {
	if r.cluster, err = kfake.NewCluster(kfake.NumBrokers(1), kfake.GroupMinSessionTimeout(time.Second)); err != nil {
		return fmt.Errorf("start the broker: %w", err)
	}
	r.brokers = r.cluster.ListenAddrs()
	return nil
}

// Close stops the embedded broker and removes the folder.
func (r *Rig) Close() error {
	if r.cluster != nil {
		r.cluster.Close()
	}
	return os.RemoveAll(r.dir)
}

func (r *Rig) path(name string) string { return filepath.Join(r.dir, name) }

// freshName suits a topic, a group, a database, a table and a bucket.
func freshName() string { return "bench" + strings.ToLower(rand.Text()[:10]) }

// cleanUp runs a step that is due even after an interrupt, and adds its error to err.
func cleanUp(err *error, step func(context.Context) error) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	*err = errors.Join(*err, step(ctx))
}
