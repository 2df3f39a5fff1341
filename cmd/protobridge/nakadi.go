package main

import (
	"github.com/protobridge/protobridge/internal/auth"
	"github.com/protobridge/protobridge/internal/source/nakadi"
)

func (a *app) openNakadi() (*origin, error) {
	transport, err := auth.Nakadi(a.Nakadi)
	if err != nil {
		return nil, err
	}
	bus := nakadi.New(nakadi.Options{
		URL: a.Nakadi.URL, Subscription: a.Nakadi.Subscription, EventTypes: a.Nakadi.EventTypes,
		Application: a.Nakadi.Application, ConsumerGroup: a.GroupID, FromEnd: a.StartFrom.Latest, StopAtEnd: bool(a.StopAtEnd),
		Transport: transport, Timestamps: a.Timestamps(), BareValues: !bool(a.Envelope), Reader: a.AvroReader, Monitor: a.monitor,
	})
	return &origin{Source: bus, address: "PROTOBRIDGE_NAKADI_URL", resolver: bus, selectTopics: bus.SelectTopics}, nil
}
