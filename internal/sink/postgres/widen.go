package postgres

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/protobridge/protobridge/internal/sink/tables"
)

// narrowEncodings maps the SQL types that only format 1 gave to typed columns to the encodings that yield them.
var narrowEncodings = map[string]tables.Encoding{
	"integer": tables.Int32, "bigint": tables.Int64, "numeric(20,0)": tables.Uint64, "real": tables.Float32,
}

// readColumnTypes returns the SQL type of each column of the view with the qualified name.
func readColumnTypes(ctx context.Context, q querier, name string) (types map[string]string, err error) {
	err = q.QueryRow(ctx, `SELECT jsonb_object_agg(attname, format_type(atttypid, atttypmod)) FROM pg_attribute
		WHERE attrelid = $1::text::regclass AND attnum > 0`, name).Scan(&types)
	return types, err
}

// keepNarrowTypes returns view with the narrow types that its columns have in
// types. It also lists those columns, and those of them that miss values.
func keepNarrowTypes(view tables.View, types map[string]string) (kept tables.View, narrow, outgrown []string) {
	view.Columns = slices.Clone(view.Columns)
	for i, c := range view.Columns {
		if encoding, isNarrow := narrowEncodings[types[c.Name]]; isNarrow {
			view.Columns[i].Numeric, narrow = encoding, append(narrow, c.Name)
			if c.Outgrown {
				outgrown = append(outgrown, c.Name)
			}
		}
	}
	return view, narrow, outgrown
}

// hasNarrowColumn is a condition on the catalogue's entry of a view.
func hasNarrowColumn() string {
	var types []string
	for sqlType := range narrowEncodings {
		types = append(types, literal(sqlType))
	}
	return fmt.Sprintf(`EXISTS (SELECT FROM pg_attribute WHERE attrelid = relation AND attnum > %d AND format_type(atttypid, atttypmod) IN (%s))`,
		len(tables.RowColumns), strings.Join(types, ", "))
}

// listDependents describes the objects that DROP VIEW would fail on, or would
// drop too, such as a trigger. It takes no lock that could delay a reader.
func listDependents(ctx context.Context, q querier, name string) ([]string, error) {
	return collect[string](q.Query(ctx, `SELECT coalesce(pg_describe_object('pg_class'::regclass, r.ev_class, 0), pg_describe_object(d.classid, d.objid, 0))
		FROM pg_class v JOIN pg_type t ON t.oid = v.reltype
		JOIN pg_depend d ON d.deptype <> 'i' AND (d.refclassid = 'pg_class'::regclass AND d.refobjid = v.oid
			OR d.refclassid = 'pg_type'::regclass AND d.refobjid IN (t.oid, t.typarray))
		LEFT JOIN pg_rewrite r ON d.classid = 'pg_rewrite'::regclass AND r.oid = d.objid AND r.rulename = '_RETURN'
		WHERE v.oid = $1::text::regclass AND r.ev_class IS DISTINCT FROM v.oid
		UNION SELECT 'security label of provider ' || provider FROM pg_seclabel WHERE classoid = 'pg_class'::regclass AND objoid = $1::text::regclass
		ORDER BY 1`, name))
}

// The queries that yield statements for the view whose qualified name is $1.
const (
	granteeSQL = `CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END`
	// restoreSQL yields what gives a new view this one's owner, grants and comments.
	restoreSQL = `WITH v AS (SELECT * FROM pg_class WHERE oid = $1::text::regclass),
		parts AS (SELECT 0 AS number, NULL AS name, coalesce(relacl, acldefault('r', relowner)) AS acl, obj_description(oid, 'pg_class') AS comment FROM v
			UNION ALL SELECT attnum, quote_ident(attname), attacl, col_description(attrelid, attnum) FROM pg_attribute JOIN v ON attrelid = v.oid WHERE attnum > 0)
		SELECT statement FROM (
			SELECT 1, format('ALTER VIEW %1$s OWNER TO %2$s; REVOKE ALL ON %1$s FROM %2$s', $1, relowner::regrole) FROM v
			UNION ALL SELECT 2, format('GRANT %s %s ON %s TO %s %s', privilege_type, '(' || name || ')', $1, ` + granteeSQL + `,
				CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END) FROM parts, aclexplode(acl)
			UNION ALL SELECT 3, format('COMMENT ON %s IS %L', coalesce('COLUMN ' || $1 || '.' || name, 'VIEW ' || $1), comment) FROM parts WHERE comment IS NOT NULL
		) steps (step, statement) ORDER BY step`
	// revokeSQL yields what undoes ALTER DEFAULT PRIVILEGES, which a user may have revoked on the old view.
	revokeSQL = `SELECT DISTINCT format('REVOKE ALL ON %s FROM %s', $1::text, ` + granteeSQL + `)
		FROM pg_class, aclexplode(relacl) WHERE oid = $1::text::regclass AND grantee <> relowner`
)

// recreateView drops the view with the qualified name and runs create, since no
// statement changes the type of a view's column. It keeps the owner, grants and comments.
func recreateView(ctx context.Context, tx pgx.Tx, name, create string) error {
	restore, err := collect[string](tx.Query(ctx, restoreSQL, name))
	if err != nil {
		return err
	}
	if _, err := tx.Exec(ctx, "DROP VIEW "+name+" RESTRICT; "+create); err != nil {
		return err
	}
	revoke, err := collect[string](tx.Query(ctx, revokeSQL, name))
	if err != nil {
		return err
	}
	_, err = tx.Exec(ctx, strings.Join(append(revoke, restore...), ";\n"))
	return err
}
