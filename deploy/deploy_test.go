// Package deploy holds example files for operators, and tests them against the code.
package deploy

import (
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/protobridge/protobridge/internal/config"
	"github.com/protobridge/protobridge/internal/monitor"
)

// find returns each match of the pattern in a file, and fails if there is none.
func find(t *testing.T, file, pattern string) []string {
	t.Helper()
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	if strings.HasSuffix(file, ".json") && !json.Valid(text) {
		t.Errorf("%s is not JSON", file)
	}
	matches := regexp.MustCompile(pattern).FindAllString(string(text), -1)
	if len(matches) == 0 {
		t.Fatalf("nothing in %s matches %s", file, pattern)
	}
	return matches
}

// scrape returns /metrics with a series in every metric, as one with labels shows only then.
func scrape() string {
	m := monitor.New(slog.New(slog.DiscardHandler))
	for _, field := range reflect.ValueOf(m.Metrics).Fields() {
		for _, labels := range [][]string{{"a"}, {"a", "b"}} { // The wrong count is refused.
			switch metric := field.Interface().(type) {
			case *prometheus.CounterVec:
				_, _ = metric.GetMetricWithLabelValues(labels...)
			case *prometheus.GaugeVec:
				_, _ = metric.GetMetricWithLabelValues(labels...)
			case *prometheus.HistogramVec:
				_, _ = metric.GetMetricWithLabelValues(labels...)
			}
		}
	}
	response := httptest.NewRecorder()
	m.Handler().ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	return response.Body.String()
}

func TestEachNamedMetricExists(t *testing.T) {
	metrics := scrape()
	for _, file := range []string{"alerts.yaml", "dashboard.json"} {
		for _, name := range find(t, file, `\b(protobridge|process|go)_\w+`) {
			if !regexp.MustCompile(`(?m)^` + name + `[ {]`).MatchString(metrics) {
				t.Errorf("%s names %s, which /metrics lacks", file, name)
			}
		}
	}
}

func TestEachNamedSettingExists(t *testing.T) {
	for _, file := range []string{"kubernetes.yaml", "../compose.yaml", "../Dockerfile"} {
		for _, name := range find(t, file, `PROTOBRIDGE_\w+`) {
			t.Setenv(name, "")
			if nearest, unknown := config.Unknown()[name]; unknown {
				t.Errorf("%s names %s, which is no setting; the nearest is %s", file, name, nearest)
			}
		}
	}
}

// The label job belongs to the scraper, whose configuration is not in this directory.
func TestAlertsDoNotDependOnTheScrapeJob(t *testing.T) {
	for _, line := range find(t, "alerts.yaml", `(?m)^[^#\n]*\w.*$`) {
		if regexp.MustCompile(`\bjob\s*(=|!)`).MatchString(line) {
			t.Errorf("alerts.yaml selects a job: %s", line)
		}
	}
}
