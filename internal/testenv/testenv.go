// Package testenv tells tests where their servers are.
package testenv

import (
	"os"
	"testing"
)

// Find returns the environment variable that names a server or a tool. If it
// is unset and a Docker engine answers, Find starts Kafka, PostgreSQL or
// ClickHouse in a container that the package's tests share. Otherwise it
// returns "" or, under CI=true, fails the test.
func Find(tb testing.TB, name string) string {
	tb.Helper()
	if value := os.Getenv(name); value != "" {
		return value
	}
	if start := containers[name]; start != nil && dockerAnswers() {
		value, err := start()
		if err != nil {
			tb.Fatalf("container for %s: %v", name, err)
		}
		return value
	}
	if os.Getenv("CI") == "true" {
		tb.Fatalf("%s is not set, and CI runs every test", name)
	}
	return ""
}

// Need is like Find, but skips the test where Find returns "".
func Need(tb testing.TB, name string) string {
	tb.Helper()
	value := Find(tb, name)
	if value == "" {
		tb.Skipf("%s is not set; see docs/testing.md", name)
	}
	return value
}
