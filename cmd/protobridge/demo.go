package main

import (
	"context"
	"regexp"
	"strings"

	"github.com/protobridge/protobridge/internal/config"
	"github.com/protobridge/protobridge/internal/demo"
)

// runDemo runs the daemon's own pipeline. Only where records come from is replaced.
func runDemo(args []string) func(context.Context, *app) error {
	format := demo.Formats[0]
	if len(args) > 0 {
		format = strings.ToLower(args[0])
	}
	return func(ctx context.Context, a *app) error {
		a.Cloudevents = a.Cloudevents || format == demo.CloudEvents
		to, err := a.openSink()
		if err != nil {
			return err
		}
		defer to.Close()
		servers, err := demo.Start(format)
		if err != nil {
			return err
		}
		defer servers.Close()

		a.Source, a.StartFrom, a.StopAtEnd = "kafka", config.Start{}, true
		a.Brokers, a.Kafka = servers.Brokers, config.Kafka{}
		a.Registry = config.Registry{URL: config.List{servers.RegistryURL}, Rate: a.Registry.Rate}
		a.TopicExclude = config.Pattern{}
		if err := a.TopicPattern.Decode(regexp.QuoteMeta(demo.Topic)); err != nil {
			return err
		}
		return a.deliver(ctx, to)
	}
}
