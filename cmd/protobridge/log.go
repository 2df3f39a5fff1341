package main

import (
	"fmt"
	"log/slog"
	"time"

	"github.com/protobridge/protobridge/internal/config"
	"github.com/protobridge/protobridge/internal/secret"
)

func newLogger(cfg *config.Config, to *screen) *slog.Logger {
	var level slog.Level
	_ = level.UnmarshalText([]byte(cfg.LogLevel)) // one of the setting's choices
	readable := cfg.LogFormat == "text" || cfg.LogFormat == "auto" && to.terminal
	options := &slog.HandlerOptions{Level: level, ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		switch kind := a.Value.Kind(); {
		case a.Key == slog.LevelKey:
		case a.Key == slog.TimeKey && readable && to.terminal:
			a.Value = slog.StringValue(a.Value.Time().Format(time.TimeOnly))
		case kind == slog.KindString || kind == slog.KindAny:
			a.Value = slog.StringValue(secret.Mask(fmt.Sprint(a.Value.Any())))
		}
		return a
	}}
	if readable {
		return slog.New(slog.NewTextHandler(to, options))
	}
	return slog.New(slog.NewJSONHandler(to, options))
}
