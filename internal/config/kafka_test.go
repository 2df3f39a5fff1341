package config_test

import (
	"fmt"
	"strings"
	"testing"
)

func TestSinkKafkaSettings(t *testing.T) {
	const source = "BROKERS=a:1,b:2;KAFKA_USERNAME=reader;KAFKA_PASSWORD=source-pw;"
	for settings, want := range map[string]string{
		"SINK=kafka://":                                                           "source settings",
		"SINK=kafka://b:2/rows":                                                   "source settings",
		"SINK=kafka://b:2,c:3/rows":                                               `TLS false, user ""`,
		"SINK=kafka://c:3;SINK_KAFKA_PROTOCOL=ssl":                                `TLS true, user ""`,
		"SINK=kafka://;SINK_KAFKA_PROTOCOL=ssl":                                   "PROTOBRIDGE_SINK: names no host",
		"SINK=kafka://c:3;SINK_KAFKA_USERNAME=writer":                             "PROTOBRIDGE_SINK_KAFKA_PASSWORD: is required",
		"SINK=kafka://c:3;SINK_KAFKA_OAUTH_CLIENT_ID=one":                         "PROTOBRIDGE_SINK_KAFKA_OAUTH_TOKEN_URL: is required",
		"SINK=kafka://a:1;SINK_KAFKA_USERNAME=writer;SINK_KAFKA_PASSWORD=sink-pw": `TLS true, user "writer"`,
	} {
		t.Run(settings, func(t *testing.T) {
			got := "source settings"
			if cfg, err := load(t, strings.Split(source+settings, ";")...); err != nil {
				got = err.Error()
			} else if cfg.SinkKafka != nil {
				got = fmt.Sprintf("TLS %v, user %q", cfg.SinkKafka.UseTLS, cfg.SinkKafka.Username)
			}
			if !strings.HasPrefix(got, want) {
				t.Errorf("got %s, want %s", got, want)
			}
		})
	}
}
