package main

import (
	"log/slog"
	"os"
	"runtime/debug"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"github.com/protobridge/protobridge/internal/config"
)

// tuneMemory tells the Go runtime of the container's limit, unless GOMEMLIMIT has.
//
// The caller keeps the ballast alive. It is never touched, so it takes no
// memory, and it sets a floor under the heap's growth between collections:
// little stays alive here, so on the paths that allocate, such as validation or
// SQL batches, the collector would otherwise run after each few megabytes. A
// higher GOGC would do that too, but would multiply a large heap as well.
func tuneMemory(cfg *config.Config) (ballast []byte) {
	// Outside a container there is no limit to find.
	_, _ = memlimit.Set(memlimit.WithLogger(slog.New(slog.DiscardHandler)))
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(50) // a full cache of schemas must not count twice
	}
	return make([]byte, min(cfg.BufferSize/4, 96<<20))
}

// BUFFER_SIZE is shared between the two places where data waits. The rest of
// it is for the copies that are made while a batch is written.
func fetchBuffer(cfg *config.Config) int { return int(cfg.BufferSize) / 8 }
func rowBuffer(cfg *config.Config) int   { return int(cfg.BufferSize) * 3 / 8 }
