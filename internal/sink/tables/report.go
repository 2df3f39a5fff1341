package tables

import (
	"context"
	"errors"
	"log/slog"

	"github.com/protobridge/protobridge/internal/monitor"
)

// LogTable logs the creation of a topic's table.
func LogTable(log *slog.Logger, table, topic string) {
	log.Info("created a table", "table", table, "topic", topic)
}

// LogView logs a write of the view under name. oldTypes holds the SQL type of
// each column before the write, and is empty for a new view.
func LogView(log *slog.Logger, name string, view View, oldTypes, newTypes map[string]string) {
	if len(oldTypes) == 0 {
		log.Info("created a view", "view", name, "type", view.Type, "columns", len(view.Columns))
		return
	}
	var added, widened []string
	for _, c := range view.Columns {
		if oldType, existed := oldTypes[c.Name]; !existed {
			added = append(added, c.Name)
		} else if oldType != newTypes[c.Name] {
			widened = append(widened, c.Name)
		}
	}
	if added != nil {
		log.Info("added columns to a view", "view", name, "columns", added)
	}
	if widened != nil {
		log.Info("widened columns of a view", "view", name, "columns", widened)
	}
}

// ReportRefresh lists a table in /readyz from a failed Warehouse.Refresh until
// one succeeds, since its views may meanwhile show NULL for stored values.
func ReportRefresh(m *monitor.Monitor, table string, err error) {
	switch what := "typed views of table " + table; {
	case err == nil:
		m.Resume(what)
	case !errors.Is(err, context.Canceled):
		m.Wait(what, err)
	}
}
