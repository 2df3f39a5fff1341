package config_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/protobridge/protobridge/internal/config"
)

func TestSecretFilesAsWindowsSavesThem(t *testing.T) {
	for name, content := range map[string]string{
		"UTF-8 with a mark": "\xef\xbb\xbfpäß\r\n",
		"UTF-16LE":          "\xff\xfep\x00\xe4\x00\xdf\x00\r\x00\n\x00",
		"UTF-16BE":          "\xfe\xff\x00p\x00\xe4\x00\xdf",
	} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "secret")
			if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
				t.Fatal(err)
			}
			if cfg, err := load(t, "KAFKA_USERNAME=u", "KAFKA_PASSWORD_FILE="+path); err != nil || cfg.Kafka.Password != "päß" {
				t.Errorf("got %q, %v", cfg.Kafka.Password, err)
			}
		})
	}
}

func TestTheFirstNameOfAnEnvFileWithAMarkIsReported(t *testing.T) {
	const name = "\uFEFFPROTOBRIDGE_SINK"
	t.Setenv(name, "stdout")
	if got := config.Unknown()[name]; got != "PROTOBRIDGE_SINK" {
		t.Errorf("got %q", got)
	}
}

func TestAPatternThatNoTopicCanMatchIsRefused(t *testing.T) {
	for pattern, stray := range map[string]string{
		"pii,secrets": `","`, "pii | secrets": `" "`, `prod\\..*`: `"\\"`, "/pii/": `"/"`, "(a|b;c)+": `";"`,
		`a{1,2}|[^,]+|(?i)Prod\.[\w-]*`: "",
	} {
		t.Run(pattern, func(t *testing.T) {
			_, err := load(t, "TOPIC_EXCLUDE="+pattern)
			if (err == nil) != (stray == "") || err != nil && !strings.Contains(err.Error(), "asks for "+stray) {
				t.Errorf("got %v", err)
			}
		})
	}
}
