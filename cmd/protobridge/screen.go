package main

import (
	"os"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// screen is standard error, which the log, dead letters and a progress bar share.
type screen struct {
	file     *os.File
	terminal bool

	mu  sync.Mutex
	bar *progressbar.ProgressBar
}

func newScreen(file *os.File) *screen { return &screen{file: file, terminal: isTerminal(file)} }

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

// Write takes the bar off its line first. The next progress draws it again.
func (s *screen) Write(text []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.bar != nil {
		_ = s.bar.Clear()
	}
	return s.file.Write(text)
}

// progress draws a bar with the rate and the time left. It is for a terminal.
func (s *screen) progress(done, total int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if total <= 0 {
		return
	}
	if s.bar == nil {
		s.bar = progressbar.NewOptions64(total,
			progressbar.OptionSetWriter(s.file), progressbar.OptionFullWidth(), progressbar.OptionThrottle(100*time.Millisecond),
			progressbar.OptionShowCount(), progressbar.OptionShowIts(), progressbar.OptionSetItsString("records"),
			progressbar.OptionClearOnFinish())
	}
	_ = s.bar.Set64(min(done, total))
}

func (s *screen) endProgress() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.bar != nil {
		_ = s.bar.Clear()
		s.bar = nil
	}
}
