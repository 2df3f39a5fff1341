package clickhouse

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/protobridge/protobridge/internal/sink/tables/tablestest"
)

const typedColumnsSQL = " FROM system.columns WHERE database = currentDatabase() AND table = '" + sampleTable + "' AND startsWith(name, '" + typedPrefix + "')"

// restoreWideFormat1 restores the dump of format 1 with more obsolete columns than a write may wait for.
func restoreWideFormat1(t *testing.T) *tablestest.Database {
	db := restoreFormat1(newDatabase(t))
	var changes []string
	for i := range maxInlineColumns {
		changes = append(changes, fmt.Sprintf("ADD COLUMN %s%016x Nullable(Int32) MATERIALIZED length(_value)", typedPrefix, i))
	}
	db.Query("ALTER TABLE " + sampleTable + " " + strings.Join(changes, ", "))
	return db
}

func awaitMigration(db *tablestest.Database) {
	db.Helper()
	db.Await("the end of the migration", func() bool {
		return db.Lines("SELECT position(as_select, '" + typedPrefix + "') > 0 AND NOT JSONHas(comment, 'interim') AND JSONExtractInt(comment, 'protobridge') > 1" +
			" FROM system.tables WHERE database = currentDatabase() AND name = 'prod_events__t'")[0] == "1"
	})
}

func TestWideMigrationDoesNotBlockWrites(t *testing.T) {
	db := restoreWideFormat1(t)
	var mu sync.Mutex
	var steps []string
	written := make(chan struct{})
	to := interceptStatements(db, func(statement string) string {
		for _, step := range []string{"REMOVE MATERIALIZED", "DROP COLUMN IF EXISTS " + typedPrefix, "ADD COLUMN IF NOT EXISTS " + typedPrefix} {
			if strings.Contains(statement, sampleTable) && strings.Contains(statement, step) {
				select {
				case <-written:
				case <-t.Context().Done():
				}
				mu.Lock()
				steps = append(steps, fmt.Sprint(strings.Fields(step)[0], " ", strings.Count(statement, step)))
				mu.Unlock()
			}
		}
		return statement
	}).Start()
	db.WriteWideSample(to)
	db.Expect("SELECT sum(a), sum(added) FROM prod_events__t", "3000000003|7")
	close(written)
	awaitMigration(db)
	db.Expect("SELECT sum(a), sum(added) FROM prod_events__t", "3000000003|7")

	// DROP COLUMN is fast only while no typed column has an expression.
	const obsoleteCount = maxInlineColumns + 4
	mu.Lock()
	defer mu.Unlock()
	if expected := []string{fmt.Sprint("REMOVE ", obsoleteCount), fmt.Sprint("DROP ", obsoleteCount), "ADD 5"}; !slices.Equal(steps, expected) {
		t.Errorf("ALTER statements and their column counts: %q, expected %q", steps, expected)
	}
}

func TestInterruptedMigrationResumesAtStart(t *testing.T) {
	db := restoreWideFormat1(t)
	to := interceptStatements(db, func(statement string) string {
		if strings.Contains(statement, sampleTable) && strings.Contains(statement, "DROP COLUMN IF EXISTS "+typedPrefix) {
			return ""
		}
		return statement
	}).Start()
	db.Await("the removal of expressions", func() bool { return db.Lines("SELECT countIf(default_kind != '')" + typedColumnsSQL)[0] == "0" })
	db.WriteWideSample(to)
	db.Must(to.Close())
	db.Expect("SELECT sum(a) FROM prod_events__t", "3000000003")
	db.Start()
	awaitMigration(db)
	db.Expect("SELECT count(), countIf(default_kind = 'MATERIALIZED')"+typedColumnsSQL, "5|5")
	db.Expect("SELECT sum(a) FROM prod_events__t", "3000000003")
}

func TestWriteDoesNotWaitForNewColumnsOfMigration(t *testing.T) {
	db := restoreWideFormat1(t)
	adding, written := make(chan struct{}), make(chan struct{})
	signalAdding := sync.OnceFunc(func() { close(adding) })
	to := interceptStatements(db, func(statement string) string {
		if strings.Contains(statement, sampleTable) && strings.Contains(statement, "ADD COLUMN IF NOT EXISTS "+typedPrefix) {
			signalAdding()
			select {
			case <-written:
			case <-t.Context().Done():
			}
		}
		return statement
	}).Start()
	<-adding
	db.WriteWideSample(to)
	db.Expect("SELECT sum(a), sum(added) FROM prod_events__t", "3000000003|7")
	close(written)
	awaitMigration(db)
}

func TestReferencedColumnsKeepTheirExpressions(t *testing.T) {
	db := restoreWideFormat1(t)
	ttlColumn, viewColumn := fmt.Sprintf("%s%016x", typedPrefix, 0), fmt.Sprintf("%s%016x", typedPrefix, 1)
	db.Query("ALTER TABLE " + sampleTable + " MODIFY TTL toDateTime('2100-01-01') + ifNull(" + ttlColumn + ", 0)")
	db.Query("CREATE VIEW report AS SELECT " + viewColumn + " AS size FROM " + sampleTable)
	to := db.Start()
	awaitMigration(db)
	db.WriteWideSample(to)
	db.Expect("SELECT name, default_kind"+typedColumnsSQL+" AND type = 'Nullable(Int32)' ORDER BY name", ttlColumn+"|MATERIALIZED", viewColumn+"|MATERIALIZED")
}
