package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/protobridge/protobridge/internal/sink"
	"github.com/protobridge/protobridge/internal/sink/tables"
)

// Letters implements sink.LetterStore. It leaves out letters written after it
// began, so that it ends beside a daemon that keeps adding them.
func (s *Sink) Letters(ctx context.Context, redrive func(lines [][]byte, replace sink.Replace) error) error {
	for after, last := int64(0), int64(-1); ; {
		listed, err := s.db.listLetters(ctx, after, last)
		if hasState(err, undefinedTable) { // Prepare has never run
			return nil
		}
		if len(listed) == 0 {
			return outage(err)
		}
		after, last = listed[len(listed)-1].ID, listed[0].Last
		for _, p := range paginate(listed) {
			lines, err := s.db.readLetters(ctx, p)
			if err != nil {
				return outage(err)
			}
			if len(lines) == 0 { // replaced meanwhile
				continue
			}
			if err := redrive(lines, s.Write); err != nil {
				return err
			}
		}
	}
}

type listedLetter struct {
	ID, Last       int64
	Topic, TopicID string
	ByEventID      bool
	Size           int
}

// listLetters lists the next letters up to the id last or, if that is negative, the newest.
func (db *database) listLetters(ctx context.Context, after, last int64) ([]listedLetter, error) {
	ctx, cancel := tables.WithDeadline(ctx, 0)
	defer cancel()
	rows, _ := db.pool.Query(ctx, `WITH bound AS (SELECT coalesce(nullif($2::bigint, -1), max(id)) AS last FROM `+db.own(lettersTable)+`)
		SELECT id, (TABLE bound), _topic, _topic_id, _event_id IS NOT NULL, octet_length(line) FROM `+db.own(lettersTable)+`
		WHERE id > $1 AND id <= (TABLE bound) ORDER BY id LIMIT $3`, after, last, tables.PageLetters)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[listedLetter]) // reports the query's error too
}

type page struct {
	ids  []int64
	size int
}

func paginate(listed []listedLetter) (pages []*page) {
	filling := map[listedLetter]*page{}
	for _, l := range listed {
		topic := listedLetter{Topic: l.Topic, TopicID: l.TopicID, ByEventID: l.ByEventID}
		p := filling[topic]
		if p == nil || p.size >= tables.PageBytes {
			p = new(page)
			filling[topic], pages = p, append(pages, p)
		}
		p.ids, p.size = append(p.ids, l.ID), p.size+l.Size
	}
	return pages
}

func (db *database) readLetters(ctx context.Context, p *page) ([][]byte, error) {
	ctx, cancel := tables.WithDeadline(ctx, p.size)
	defer cancel()
	return collect[[]byte](db.pool.Query(ctx, `SELECT line || chr(10) FROM `+db.own(lettersTable)+` WHERE id = ANY ($1::bigint[]) ORDER BY id`, p.ids))
}
