package monitor_test

import (
	"bytes"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/monitor"
	"github.com/protobridge/protobridge/internal/secret"
)

func TestRepeatsAreSummarised(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log bytes.Buffer
		m := monitor.New(slog.New(slog.NewTextHandler(&log, nil)))
		for range 400 {
			m.Tell("dead letters", 2)
			m.Wait("sink", errors.New("down"))
			time.Sleep(101 * time.Millisecond)
		}
		m.Close()
		for want, n := range map[string]int{"count=2\n": 1, "count=594\n": 1, "count=204\n": 1, "msg=waiting": 2, "\n": 5} {
			if strings.Count(log.String(), want) != n {
				t.Errorf("want %d of %q in\n%s", n, want, &log)
			}
		}
	})
}

func TestRetryPausesAtMostFiveSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		last, tries := time.Now(), 0
		err := monitor.New(slog.New(slog.DiscardHandler)).Retry(t.Context(), monitor.Sink, func() error {
			if pause := time.Since(last); pause > 5*time.Second || tries > 10 && pause < 2*time.Second {
				t.Errorf("pause %d took %s", tries, pause)
			}
			if last, tries = time.Now(), tries+1; tries < 200 {
				return fault.Outage("down")
			}
			return nil
		})
		if err != nil || tries != 200 {
			t.Errorf("%v after %d tries", err, tries)
		}
	})
}

func TestAnOutageFailsReadinessAlone(t *testing.T) {
	m := monitor.New(slog.New(slog.DiscardHandler))
	expect := func(path string, status int, body string) {
		t.Helper()
		reply := httptest.NewRecorder()
		m.Handler().ServeHTTP(reply, httptest.NewRequest(http.MethodGet, path, nil))
		if reply.Code != status || !strings.Contains(reply.Body.String(), body) {
			t.Errorf("%s: %d %s", path, reply.Code, reply.Body)
		}
	}
	expect("/readyz", http.StatusServiceUnavailable, "starting")
	m.Started()
	secret.Add("hunter2")
	m.Wait("sink", errors.New("refused hunter2"))
	expect("/healthz", http.StatusOK, "ok")
	expect("/readyz", http.StatusServiceUnavailable, "waiting for sink: refused ***")
	expect("/metrics", http.StatusOK, "protobridge_waits 1")
	m.Resume("sink")
	expect("/readyz", http.StatusOK, "ready")
}

func TestACallThatHangsShowsUntilItReturns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := monitor.New(slog.New(slog.DiscardHandler))
		for took, want := range map[time.Duration]int{19 * time.Second: 0, 21 * time.Second: 1} {
			var during []string
			_ = m.Attend(monitor.Sink, func() error {
				time.Sleep(took)
				during = m.Waiting()
				return nil
			})
			if len(during) != want || len(m.Waiting()) != 0 {
				t.Errorf("a call of %s: waiting for %q, then for %q", took, during, m.Waiting())
			}
		}
	})
}
