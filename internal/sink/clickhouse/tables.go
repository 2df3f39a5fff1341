package clickhouse

import (
	"context"
	"crypto/rand"

	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/sink/tables"
	"github.com/protobridge/protobridge/internal/source"
)

func (db *database) ensureShared(ctx context.Context) error {
	found, err := db.list(ctx, "startsWith(name, "+literal(db.names.Own(""))+")")
	if err != nil {
		return err
	}
	for _, d := range db.shared() {
		m, exists := found[d.name]
		if !exists {
			if m, err = db.create(ctx, d.name, d.definition); err != nil {
				return err
			}
		}
		if err := tables.CheckFormat(d.name, m.Format); err != nil {
			return err
		}
		if m.role != d.mark.role {
			return tables.NotOurs(d.name)
		}
		if !db.started.Load() {
			db.adoptSinkID(m.ID)
		}
	}
	return nil
}

// Prepare implements tables.Warehouse.
func (db *database) Prepare(ctx context.Context) (behind []string, err error) {
	if err := db.ensureShared(ctx); err != nil {
		return nil, err
	}
	starting := !db.started.Load()
	if starting {
		if err := db.tryRights(ctx); err != nil {
			return nil, err
		}
	}
	ranges, err := db.probeTimeRanges(ctx)
	if err != nil {
		return nil, err
	}
	found, err := db.list(ctx, "1")
	if err != nil {
		return nil, err
	}
	recorded, err := query[struct {
		Table   string
		Layouts int
	}](ctx, db.client, "SELECT table, count() AS layouts FROM system.columns WHERE database = "+literal(db.database)+
		" AND startsWith(name, "+literal(layoutPrefix)+") GROUP BY table")
	unshown, named := map[string]int{}, map[string]bool{}
	for _, r := range recorded {
		unshown[r.Table] = r.Layouts
	}
	for _, m := range found {
		// A start looks again for users' views that narrow an outgrown column.
		if m.isCurrent(ranges) && !m.Interim && (!m.Outgrown || !starting) {
			unshown[m.Storage] -= m.Layouts
		}
		named[m.Storage] = named[m.Storage] || m.Kind != viewKind
	}
	for name, m := range found {
		if _, ours := db.topicOf(name, m); ours && (unshown[name] > 0 || !named[name]) {
			behind = append(behind, name)
		}
	}
	db.started.Store(!starting || err == nil)
	return behind, err
}

// Open implements tables.Warehouse. The table that it returns is the one beneath the views.
func (db *database) Open(ctx context.Context, topic source.Topic) (string, error) {
	topic.Name = tables.Storable(topic.Name)
	storage := db.storage(topic)
	err := db.open(ctx, topic, storage)
	if hasCode(err, accessDenied) {
		return "", outage(err)
	}
	return storage, classify(topic.Name, err)
}

func (db *database) open(ctx context.Context, topic source.Topic, storage string) error {
	// A user may have dropped a shared table since the start.
	if err := db.ensureShared(ctx); err != nil {
		return err
	}
	table := definition{body: rowsDDL(topic), mark: db.mark(storageKind)}
	table.mark.Topic, table.mark.Settings, table.mark.ID = topic.Name, db.shape, rand.Text()
	stored, err := db.create(ctx, storage, table)
	if err != nil {
		return err
	}
	if stored.role != table.mark.role {
		return fault.Topic("clickhouse: table %s lacks the comment that protobridge gives its tables, so it is left alone", storage)
	}
	if err := db.shape.Match(topic.Name, stored.Settings); err != nil {
		return err
	}
	found, err := db.about(ctx, storage)
	if err == nil {
		_, err = db.ensureTopicView(ctx, storage, found)
	}
	return err
}

// ensureTopicView returns the name of the view that shows all of a table's
// rows, or "" if the table is gone. found is what db.about lists.
func (db *database) ensureTopicView(ctx context.Context, storage string, found catalogue) (string, error) {
	topic, ours := db.topicOf(storage, found[storage])
	if !ours {
		return "", nil
	}
	view := definition{view: true, body: "SELECT " + rowColumns + " FROM " + db.qualified(storage) + " FINAL", mark: db.mark(tables.KindOf(topic))}
	view.mark.Topic, view.mark.Storage = topic.Name, storage
	if name := found.nameOf(view.mark.role); name != "" {
		return name, nil
	}
	name, err := db.claim(ctx, db.names.Table(topic.Name), view)
	if err == nil {
		tables.LogTable(db.monitor.Log, name, topic.Name)
	}
	return name, err
}
