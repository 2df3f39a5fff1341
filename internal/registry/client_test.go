package registry_test

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/registry"
	"github.com/protobridge/protobridge/internal/registry/registrytest"
)

var one = registrytest.Schema{ID: 1, Subject: "a", Version: 1, Text: `"int"`}

// class names what the pipeline would do with an error.
func class(err error) string {
	setup, isSetup := errors.AsType[*fault.SetupError](err)
	cause, isBad := fault.CauseOf(err)
	switch outage := fault.IsOutage(err); {
	case err == nil:
		return "ok"
	case isSetup && !isBad && !outage:
		return setup.Setting
	case isBad && !isSetup && !outage:
		return string(cause)
	case outage && !isSetup && !isBad:
		return "outage"
	}
	return "no one class"
}

func wantClass(t *testing.T, err error, want string) {
	t.Helper()
	if got := class(err); got != want {
		t.Fatalf("got %s (%v), want %s", got, err, want)
	}
}

func replying(status int, body string) registrytest.Hook {
	return func(w http.ResponseWriter, _ *http.Request) bool {
		w.Header().Set("Location", "/login")
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
		return true
	}
}

type transport func(*http.Request) (*http.Response, error)

func (t transport) RoundTrip(r *http.Request) (*http.Response, error) { return t(r) }

// inMemory answers with no network, so that a test can run on synctest's clock.
func inMemory(t *testing.T, rate float64, answer http.HandlerFunc) *registry.Client {
	return new(registrytest.Fake).Client(t, registry.Options{
		URLs: []string{"http://127.0.0.1"}, Rate: rate,
		Transport: transport(func(r *http.Request) (*http.Response, error) {
			recorder := httptest.NewRecorder()
			answer(recorder, r)
			return recorder.Result(), nil
		}),
	})
}

func TestFailuresAtStartAndLater(t *testing.T) {
	for name, c := range map[string]struct {
		hook           registrytest.Hook
		atStart, later string
	}{
		"500":           {registrytest.Refusing("/", 50001), "outage", "outage"},
		"503":           {replying(503, "<html>"), "outage", "outage"},
		"429":           {registrytest.Refusing("/", 429), "outage", "outage"},
		"408":           {registrytest.Refusing("/", 408), "outage", "outage"},
		"401":           {registrytest.Refusing("/", 401), "REGISTRY_USERNAME", "outage"},
		"403":           {registrytest.Refusing("/", 40301), "REGISTRY_USERNAME", "outage"},
		"wrong path":    {registrytest.Refusing("/", 404), "REGISTRY_URL", "outage"},
		"a proxy's 404": {replying(404, "secret page"), "REGISTRY_URL", "outage"},
		"a web page":    {replying(200, "secret page"), "REGISTRY_URL", "outage"},
		"other JSON":    {replying(200, "{}"), "REGISTRY_URL", "outage"},
		"null":          {replying(200, "null"), "REGISTRY_URL", "outage"},
		"redirect":      {replying(302, ""), "REGISTRY_URL", "outage"},
		"cut off":       {func(http.ResponseWriter, *http.Request) bool { panic(http.ErrAbortHandler) }, "outage", "outage"},
		"no listing":    {registrytest.Refusing("/subjects", 403), "ok", "ok"},
		"422":           {registrytest.Refusing("/schemas", 42201), "ok", "bad_schema"},
	} {
		t.Run(name, func(t *testing.T) {
			fake := registrytest.New(t, one)
			client := fake.Client(t, registry.Options{})
			fake.Intercept(c.hook)
			wantClass(t, client.Check(t.Context()), c.atStart)
			fake.Intercept(nil)
			wantClass(t, client.Check(t.Context()), "ok")
			fake.Intercept(c.hook)
			_, err := client.ByID(t.Context(), 1)
			wantClass(t, err, c.later)
			if err != nil && strings.Contains(err.Error(), "secret") || slices.Contains(fake.Requests(), "/login") {
				t.Errorf("quoted or followed a foreign reply: %v", err)
			}
		})
	}
}

func TestTLSMistakesNameTheirSetting(t *testing.T) {
	fake := registrytest.New(t)
	untrusted := httptest.NewUnstartedServer(nil)
	untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
	// In TLS 1.3 the alert comes after the handshake, and may lose a race with the closed connection.
	untrusted.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert, MaxVersion: tls.VersionTLS12}
	untrusted.StartTLS()
	defer untrusted.Close()
	trusting := fake.Client(t, registry.Options{URLs: []string{untrusted.URL}, Transport: untrusted.Client().Transport})
	wantClass(t, trusting.Check(t.Context()), "REGISTRY_TLS_CERT_FILE")
	for url, want := range map[string]string{
		untrusted.URL: "REGISTRY_TLS_CA_FILE",
		strings.Replace(untrusted.URL, "https", "http", 1): "REGISTRY_URL",
		strings.Replace(fake.URL, "http", "https", 1):      "REGISTRY_URL",
	} {
		wantClass(t, fake.Client(t, registry.Options{URLs: []string{url}}).Check(t.Context()), want)
	}
}

func TestTransportsSetupErrorCountsOnlyAtStart(t *testing.T) {
	fake := registrytest.New(t, one)
	var refuse atomic.Bool
	client := fake.Client(t, registry.Options{Transport: transport(func(r *http.Request) (*http.Response, error) {
		if refuse.Load() {
			return nil, fault.Setup("REGISTRY_TOKEN", "refused")
		}
		return http.DefaultTransport.RoundTrip(r)
	})})
	for _, want := range []string{"REGISTRY_TOKEN", "ok", "outage"} {
		refuse.Store(want != "ok")
		wantClass(t, client.Check(t.Context()), want)
	}
}

func TestFailoverStaysWithTheServerThatAnswered(t *testing.T) {
	busy, foreign, good := registrytest.New(t), registrytest.New(t), registrytest.New(t, one)
	busy.Intercept(registrytest.Refusing("/", 503))
	foreign.Intercept(replying(200, "<html>"))
	wantClass(t, good.Client(t, registry.Options{URLs: []string{busy.URL, foreign.URL}}).Check(t.Context()), "outage")

	client := good.Client(t, registry.Options{URLs: []string{busy.URL, foreign.URL, good.URL}})
	wantClass(t, client.Check(t.Context()), "ok")
	before := len(busy.Requests())
	_, err := client.ByID(t.Context(), 1)
	if err != nil || len(busy.Requests()) != before {
		t.Errorf("got %v after the requests %v", err, busy.Requests())
	}
}

func TestRetryAfterIsObeyed(t *testing.T) {
	for header, pause := range map[string]time.Duration{"7": 7 * time.Second, "Sat, 01 Jan 2000 00:00:09 GMT": 9 * time.Second, "86400": 5 * time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			var asked []time.Duration
			client := inMemory(t, 0, func(w http.ResponseWriter, _ *http.Request) {
				asked = append(asked, time.Since(start))
				w.Header().Set("Retry-After", header)
				w.WriteHeader(http.StatusTooManyRequests)
			})
			for ; len(asked) < 2; time.Sleep(time.Second) {
				wantClass(t, client.Check(t.Context()), "outage")
			}
			if asked[1] != pause {
				t.Errorf("Retry-After %s: asked again after %s", header, asked[1])
			}
		})
	}
}

func TestFloodOfUnknownIDsKeepsToTheRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const ids = 1000
		start, perSecond := time.Now(), map[int64]int{}
		client := inMemory(t, registry.DefaultRate, func(w http.ResponseWriter, r *http.Request) {
			if perSecond[time.Now().Unix()]++; r.URL.Path == "/subjects" {
				_, _ = io.WriteString(w, `["a"]`)
				return
			}
			registrytest.Refuse(w, 40403)
		})
		for id := range int32(ids) {
			_, err := client.ByID(t.Context(), id)
			wantClass(t, err, "unknown_schema")
		}
		for _, n := range perSecond {
			if n > 2*registry.DefaultRate {
				t.Errorf("%d requests in one second", n)
			}
		}
		if took, paced := time.Since(start), ids*time.Second/registry.DefaultRate; took > paced*5/4 {
			t.Errorf("retries stretched %s to %s", paced, took)
		}
	})
}

func TestLaggingReplicaIsAskedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		client := inMemory(t, 0, func(w http.ResponseWriter, _ *http.Request) {
			if time.Since(start) < time.Second {
				registrytest.Refuse(w, 40403)
				return
			}
			_, _ = io.WriteString(w, `{"schema":"\"int\""}`)
		})
		if schema, err := client.ByID(t.Context(), 1); err != nil || schema.Format != registry.Avro {
			t.Errorf("got %+v, %v", schema, err)
		}
	})
}

func TestBadOptions(t *testing.T) {
	urls := []string{"http://127.0.0.1"}
	for want, opts := range map[string]registry.Options{
		"REGISTRY_RATE":    {URLs: urls, Rate: -1},
		"REGISTRY_CONTEXT": {URLs: urls, Context: ":.eu:orders-value"},
		"REGISTRY_URL":     {URLs: []string{"http://127.0.0.1/contexts/.us"}, Context: "eu"},
	} {
		_, err := registry.New(opts)
		wantClass(t, err, want)
	}
}

func TestTopicsShareTheRateEqually(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const floodedTopics, partitions = 4, 100
		start := time.Now()
		client := inMemory(t, registry.DefaultRate, func(w http.ResponseWriter, r *http.Request) {
			// Id 2 reaches this replica late, and so needs a retry that the flood must not use up.
			if r.URL.Path == "/schemas/ids/1" || r.URL.Path == "/schemas/ids/2" && time.Since(start) > 11*time.Second {
				_, _ = io.WriteString(w, `{"schema":"\"int\""}`)
			} else {
				registrytest.Refuse(w, 40403)
			}
		})
		_, err := client.ByID(t.Context(), 1)
		wantClass(t, err, "ok")
		flood, stopFlood := context.WithCancel(t.Context())
		defer stopFlood()
		for i := range floodedTopics * partitions {
			go func() {
				for ctx := decode.WithTopic(flood, strconv.Itoa(i%floodedTopics)); ctx.Err() == nil; {
					_, _ = client.ByID(ctx, 99)
				}
			}()
		}
		time.Sleep(10 * time.Second)

		healthy, requestedAt := decode.WithTopic(t.Context(), "healthy"), time.Now()
		_, err = client.ByID(healthy, 1)
		wantClass(t, err, "ok")
		if waited, round := time.Since(requestedAt), (floodedTopics+1)*time.Second/registry.DefaultRate; waited > round {
			t.Errorf("waited %s of simulated time, want at most one round of %s", waited, round)
		}
		_, err = client.ByID(healthy, 2)
		wantClass(t, err, "ok")
	})
}
