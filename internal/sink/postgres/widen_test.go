package postgres

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/sink/tables/tablestest"
)

// restoreFormat1 replaces the contents of the test's schema with the dump of format 1.
func restoreFormat1(db *tablestest.Database) *tablestest.Database {
	db.Query(fmt.Sprintf("DROP SCHEMA %s CASCADE; CREATE SCHEMA %[1]s", db.Lines("SELECT current_schema()")[0]))
	loadFormat1(db)
	return db
}

// loadFormat1 adds the objects in the dump of format 1 to the test's schema.
func loadFormat1(db *tablestest.Database) {
	dump, err := os.ReadFile("testdata/format1.sql")
	db.Must(err)
	db.Query(strings.ReplaceAll(string(dump), "sample.", db.Lines("SELECT current_schema()")[0]+"."))
}

func readTypeOfA(db *tablestest.Database) string {
	return db.Lines("SELECT pg_typeof(a) FROM prod_events__t LIMIT 1")[0]
}

func TestWideningKeepsOwnerGrantsAndComments(t *testing.T) {
	db := restoreFormat1(newDatabase(t))
	schema := db.Lines("SELECT current_schema()")[0]
	roles := strings.NewReplacer("$schema", schema, "$owner", schema+"_owner", "$reader", identifier(schema+` "Reader"`), "$other", schema+"_other")
	db.Query(roles.Replace(`CREATE ROLE $owner; CREATE ROLE $reader; CREATE ROLE $other;
		GRANT SELECT ON prod_events TO $owner; ALTER VIEW prod_events__t OWNER TO $owner; REVOKE DELETE ON prod_events__t FROM $owner;
		GRANT SELECT ON prod_events__t TO $reader WITH GRANT OPTION; GRANT SELECT (a, at) ON prod_events__t TO PUBLIC;
		ALTER DEFAULT PRIVILEGES IN SCHEMA $schema GRANT SELECT ON TABLES TO $other; ALTER VIEW prod_events__t SET (security_barrier = true);
		COMMENT ON VIEW prod_events__t IS 'it''s a \ view'; COMMENT ON COLUMN prod_events__t.a IS '100%'`))
	t.Cleanup(func() {
		db.Query(roles.Replace("DROP OWNED BY $owner, $reader, $other CASCADE; DROP ROLE $owner, $reader, $other"))
	})
	const properties = `SELECT attnum, attname, attacl, col_description(c.oid, attnum), relowner, reloptions, obj_description(c.oid, 'pg_class'),
		(SELECT array_agg(item::text ORDER BY item::text) FROM unnest(relacl) item)
		FROM pg_class c JOIN pg_attribute ON attrelid = c.oid WHERE c.oid = 'prod_events__t'::regclass AND attname <> 'added' ORDER BY attnum`
	want := db.Lines(properties)

	to := db.Start()
	db.Await("the wider column", func() bool { return readTypeOfA(db) == "numeric" })
	db.WriteWideSample(to)
	db.Expect(properties, want...)
	db.Expect("SELECT sum(a), sum(added) FROM prod_events__t", "3000000003|7")
}

func TestBlockedWideningIsReported(t *testing.T) {
	for dependent, statements := range map[string][2]string{
		"view report":    {"CREATE VIEW report AS SELECT a FROM prod_events__t", "DROP VIEW report"},
		"function count": {"CREATE FUNCTION count_rows(prod_events__t[]) RETURNS int RETURN 1", "DROP FUNCTION count_rows"},
		"rule ignored":   {"CREATE RULE ignored AS ON DELETE TO prod_events__t DO INSTEAD NOTHING", "DROP RULE ignored ON prod_events__t"},
	} {
		t.Run(dependent, func(t *testing.T) {
			t.Parallel()
			db := restoreFormat1(newDatabase(t))
			db.Query(statements[0])
			to, listWaits := db.StartMonitored()
			db.Write(to, tablestest.Type(tablestest.Field("a", 1, decode.Int32), tablestest.Field("b", 4, decode.Int32)), 4, `{"a":10}`)
			if waits := listWaits(); waits != "" {
				t.Errorf("/readyz lists %s, though every value fits", waits)
			}
			db.WriteWideSample(to)
			if waits := listWaits(); !strings.Contains(waits, `["a"] of prod_events__t`) || !strings.Contains(waits, dependent) {
				t.Errorf("/readyz lists %q, want the column and %s", waits, dependent)
			}
			db.Expect("SELECT count(*), sum(added) FROM prod_events__t", "4|7")

			db.Must(to.Close())
			_, listWaits = db.StartMonitored()
			db.Await("the report after a restart", func() bool { return listWaits() != "" })
			db.Query(statements[1])
			db.Await("readiness", func() bool { return listWaits() == "" })
			db.Expect("SELECT sum(a) FROM prod_events__t", "3000000013")
			db.ExpectColumns("a", "at", "at__text", "b", "added")
		})
	}
}

func TestWidthColumnsOfFormat1Stay(t *testing.T) {
	db := restoreFormat1(newDatabase(t))
	db.ExpectWidthColumnsStay(func(id int64, layout string) {
		db.Query(fmt.Sprintf("INSERT INTO protobridge_layouts VALUES ('prod_events', 3, %d, %s)", id, literal(layout)))
	})
}
