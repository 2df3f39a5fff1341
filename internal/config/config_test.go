package config_test

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/protobridge/protobridge/internal/config"
	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/secret"
)

var update = flag.Bool("update", false, "rewrite docs/settings.md")

func TestMain(m *testing.M) {
	// The shell may hold the settings of a daemon that was tried in it.
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "PROTOBRIDGE_") {
			_ = os.Unsetenv(name)
		}
	}
	m.Run()
}

// load reads the given NAME=value settings, on top of a topic pattern.
func load(t *testing.T, settings ...string) (*config.Config, error) {
	t.Helper()
	for _, setting := range append([]string{`TOPIC_PATTERN=prod\..*`}, settings...) {
		name, value, _ := strings.Cut(setting, "=")
		t.Setenv("PROTOBRIDGE_"+name, value)
		t.Cleanup(func() { _ = os.Unsetenv("PROTOBRIDGE_" + strings.TrimSuffix(name, "_FILE")) }) // Load has set it from the file
	}
	return config.Load(config.Needs{Source: true, DefaultSink: config.Stdout})
}

func TestSettingsAsPeopleTypeThem(t *testing.T) {
	brokers := func(c *config.Config) string {
		return fmt.Sprint(c.Brokers, " ", c.Kafka.UseTLS, " ", c.Kafka.SASLMechanism)
	}
	registry := func(c *config.Config) string {
		return fmt.Sprint(c.Registry.URL, c.Registry.Username, c.Registry.Password)
	}
	for _, c := range []struct {
		settings string
		get      func(*config.Config) string
		want     string
	}{
		{"BROKERS= a:1 , PLAINTEXT://b:2/,c,", brokers, "[a:1 b:2 c:9092] false "},
		{"BROKERS=", brokers, "[localhost:9092] false "},
		{"BROKERS=\"[::1]:9\"\r", brokers, "[[::1]:9] false "},
		{"BROKERS=ssl://a:1", brokers, "[a:1] true "},
		{"KAFKA_USERNAME=u;KAFKA_PASSWORD=pw-1", brokers, "[localhost:9092] true PLAIN"},
		{"BROKERS=SASL_PLAINTEXT://a:1;KAFKA_USERNAME=u;KAFKA_PASSWORD=pw-1;KAFKA_SASL_MECHANISM=scram_sha_512", brokers, "[a:1] false SCRAM-SHA-512"},
		{"REGISTRY_URL=a:8081/, HTTP://b/apis/ccompat/v7/", registry, "[http://a:8081 http://b/apis/ccompat/v7]"},
		{"REGISTRY_URL=key:pw%2F2@a", registry, "[https://a]keypw/2"},
		{"REGISTRY_URL=a;REGISTRY_USERNAME=u;REGISTRY_PASSWORD= 'pw-3' ", registry, "[https://a]u 'pw-3' "},
		{"TIMESTAMP_MODE= Unix-Millis", func(c *config.Config) string { return c.Timestamps().String() }, "UNIX_MILLIS"},
		{"STOP_AT_END=Yes;ZERO_VALUES=FALSE", func(c *config.Config) string { return fmt.Sprint(c.StopAtEnd, c.ZeroValues) }, "true false"},
		{"FLUSH_INTERVAL=1 M;BUFFER_SIZE=128Mi", func(c *config.Config) string { return fmt.Sprint(c.FlushInterval, c.BufferSize) }, "1m0s 134217728"},
		{"START_FROM=2026-01-31 09:00:00+01:00", func(c *config.Config) string { return fmt.Sprint(c.StartFrom.Time.Unix()) }, "1769846400"},
		{"SINK=STDOUT;HTTP_ADDR=8080", func(c *config.Config) string { return c.Sink + c.HTTPAddr }, "stdout:8080"},
		{`TOPIC_PATTERN='prod\..*'`, func(c *config.Config) string { return fmt.Sprint(c.Reads("prod.a")) }, "true"},
	} {
		t.Run(c.settings, func(t *testing.T) {
			cfg, err := load(t, strings.Split(c.settings, ";")...)
			if err != nil {
				t.Fatal(err)
			}
			if got := c.get(cfg); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestAllBadValuesAreReportedTogether(t *testing.T) {
	bad := map[string]string{
		"TIMESTAMP_MODE=iso":        `PROTOBRIDGE_TIMESTAMP_MODE: "iso" is not allowed: use one of GOOGLE, UNIX,`,
		"TOPIC_PATTERN=*":           `PROTOBRIDGE_TOPIC_PATTERN: "*" is not allowed: use a regular expression`,
		"TOPIC_EXCLUDE=a)|(b":       `PROTOBRIDGE_TOPIC_EXCLUDE: "a)|(b" is not allowed`,
		"FLUSH_INTERVAL=10":         "with its unit",
		"STOP_AT_END=maybe":         "use true or false",
		"START_FROM=2026-01-31":     "with its zone",
		"BROKERS=a:1 b:2":           "with commas between brokers",
		"BUFFER_SIZE=64":            "from 4MiB",
		"AVRO_READER=0":             "writer, latest or a version",
		"KEY_SUBJECT={Topic}":       "the placeholders are",
		"KAFKA_USERNAME=u":          "PROTOBRIDGE_KAFKA_PASSWORD: is required with SASL PLAIN",
		"REGISTRY_TLS_KEY_FILE=key": "PROTOBRIDGE_REGISTRY_TLS_CERT_FILE: is required",
		"SINK=/data":                `PROTOBRIDGE_SINK: "/data" is not allowed: use stdout, or a file://`,
	}
	var settings []string
	for setting := range bad {
		settings = append(settings, setting)
	}
	_, err := load(t, settings...)
	if !fault.IsSetup(err) || strings.Count(err.Error(), "\n")+1 != len(bad) {
		t.Fatalf("want a line for each of %d settings, got %v", len(bad), err)
	}
	for _, want := range bad {
		if !strings.Contains(err.Error(), want) {
			t.Errorf("no %q in\n%v", want, err)
		}
	}
}

func TestTablePrefix(t *testing.T) {
	if cfg, err := load(t, "SINK=postgres://h/db", "TABLE_PREFIX=V2_"); err != nil || cfg.TablePrefix != "v2_" {
		t.Errorf("got %q, %v", cfg.TablePrefix, err)
	}
	for _, prefix := range []string{"kafka.", strings.Repeat("a", 25)} {
		_, err := load(t, "SINK=clickhouse://h", "TABLE_PREFIX="+prefix, "ENVELOPE=false")
		if !fault.IsSetup(err) || !strings.Contains(err.Error(), "PROTOBRIDGE_TABLE_PREFIX") || !strings.Contains(err.Error(), "PROTOBRIDGE_ENVELOPE") {
			t.Errorf("%s: want it reported with the other bad value, got %v", prefix, err)
		}
	}
}

func TestABadURLShowsNoPartOfItsPassword(t *testing.T) {
	for i, setting := range []string{
		"SINK=postgres://u:ab/Zq9@h/db", "SINK=postgres://u:12/Zq9@h/db", "SINK=postgres://u:Zq9%zz@h", "SINK=postgres://u:12#Zq9@h",
		"SINK=mysql://u:a@Zq9@h", "SINK=host=h password=Zq9", "SINK=u:Zq9@h/db", "SINK=postgres://u:a Zq9@h", `SINK=postgres://u:a"Zq9@h`,
		"REGISTRY_URL=ftp://u:Zq9@h", "REGISTRY_URL=u:a/Zq9@h", "REGISTRY_URL=https://u:Zq9,Zq9@h", "BROKERS=u:Zq9@h:1", "REGISTRY_URL=http://h?token=Zq9",
		"SINK=postgres://u:/Zq9@h/db", "SINK=postgres://u:12?Zq9=a@h/db", "SINK=postgres://h/db?password=a&Zq9", "SINK=kafka://u:12?Zq9@h",
		"SINK=mysql://h?password=a@Zq9", "SINK=s4://b?endpoint=http%3A%2F%2Fu%3AZq9%40h", "SINK=s3://b?endpoint=http://u:Zq9&Zq9=a@h",
		"REGISTRY_URL=https://u:a@Zq9/a@h", "REGISTRY_URL=https://u:12,Zq9@h", "REGISTRY_URL=http://h?any=Zq9", "BROKERS=u:Zq9,a@h:1",
		"KAFKA_OAUTH_TOKEN_URL=ftp://h?apikey=Zq9",
	} {
		t.Run(setting, func(t *testing.T) {
			password := fmt.Sprint("Zq9-", i, "-") // one that no earlier case has registered
			if _, err := load(t, strings.ReplaceAll(setting, "Zq9", password)); err == nil || strings.Contains(err.Error(), "Zq9") {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestSecretsComeFromFiles(t *testing.T) {
	path := filepath.Join(t.TempDir(), "secret")
	if err := os.WriteFile(path, []byte("from-a-file\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	cfg, err := load(t, "KAFKA_USERNAME=u", "KAFKA_PASSWORD_FILE="+path)
	if err != nil || cfg.Kafka.Password != "from-a-file" || secret.Mask("is from-a-file") != "is ***" {
		t.Fatalf("got %q, %v", cfg.Kafka.Password, err)
	}
	_, err = load(t, "KAFKA_PASSWORD=both", "SINK_FILE="+path+".missing")
	if err == nil || !strings.Contains(err.Error(), "use one") || !strings.Contains(err.Error(), "PROTOBRIDGE_SINK_FILE: open") {
		t.Errorf("got %v", err)
	}
}

func TestPatternsMatchWholeNames(t *testing.T) {
	for _, c := range []struct {
		pattern, topic string
		want           bool
	}{
		{`prod\..*`, "prod.a", true}, {`prod\..*`, "preprod.a", false}, {`prod\..*`, "prod.a.tmp", false},
		{"a|b", "b", true}, {"a|b", "ab", false}, {".*", "_schemas", false}, {"_.*", "_schemas", true}, {"^_s.*$", "_schemas", true},
	} {
		cfg, err := load(t, "TOPIC_PATTERN="+c.pattern, `TOPIC_EXCLUDE=.*\.tmp`)
		if err != nil || cfg.Reads(c.topic) != c.want {
			t.Errorf("%s on %s: want %v (%v)", c.pattern, c.topic, c.want, err)
		}
	}
}

func TestUnknownNamesGetTheNearest(t *testing.T) {
	t.Setenv("GROUP_ID", "not ours")
	cfg, err := load(t, "BROKER=a", "TIMESTAMPMODE=unix", "SINK_FILE=")
	want := map[string]string{"PROTOBRIDGE_BROKER": "PROTOBRIDGE_BROKERS", "PROTOBRIDGE_TIMESTAMPMODE": "PROTOBRIDGE_TIMESTAMP_MODE"}
	if got := config.Unknown(); err != nil || !maps.Equal(got, want) || cfg.GroupID != "protobridge" {
		t.Errorf("got %v, group %s, %v", got, cfg.GroupID, err)
	}
}

func TestTheSettingsPageIsCurrent(t *testing.T) {
	const path, marker = "../../docs/settings.md", "<!-- The rest is generated: go test ./internal/config -update -->\n"
	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	intro, _, _ := strings.Cut(string(page), marker)
	want := intro + marker + config.Markdown()
	if *update {
		if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if string(page) != want {
		t.Error("docs/settings.md is stale: run go test ./internal/config -update")
	}
}
