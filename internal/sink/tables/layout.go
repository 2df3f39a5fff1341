package tables

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/timestamps"
)

// A Layout is the top-level fields of one version of a type. Each row holds
// its layout's ID, so a view knows what a name meant in that row. A schema id
// would not do: some rows have none, and registries get replaced.
type Layout struct {
	ID     int64   `json:"id,string"`
	Type   string  `json:"type"`
	Fields []Field `json:"fields"`
	// Format selects the rules by which the layout adds columns. Format 1 omits it, and ID does not cover it.
	Format int `json:"format,omitempty"`
}

// A Field is a member of a Layout.
type Field struct {
	Member
	Number int32 `json:"number,omitempty"`
}

// A Member is a place in a row's value, and how it is written there.
type Member struct {
	Key      string   `json:"key"`
	Whole    bool     `json:"whole,omitempty"` // the value itself, which is no object
	Encoding Encoding `json:"encoding"`
}

// NewLayout describes a type.
func NewLayout(t *decode.Type, mode timestamps.Mode) *Layout {
	layout := &Layout{Type: Storable(t.Name), Fields: make([]Field, 0, len(t.Fields))}
	for _, f := range t.Fields {
		if strings.ContainsRune(f.Key, 0) { // SQL text cannot name it
			continue
		}
		member := Member{Key: f.Key, Whole: f.Whole, Encoding: encodingOf(f.Kind, mode)}
		layout.Fields = append(layout.Fields, Field{Member: member, Number: f.Number})
	}
	sum := sha256.Sum256([]byte(layout.JSON()))
	layout.ID, layout.Format = int64(binary.BigEndian.Uint64(sum[:])>>1), Format
	return layout
}

func (l *Layout) isFormat1() bool { return l.Format == 0 }

func (l *Layout) hasKey(key string) bool {
	return slices.ContainsFunc(l.Fields, func(f Field) bool { return f.Key == key })
}

// JSON returns the layout as it is stored.
func (l *Layout) JSON() string {
	text, _ := json.Marshal(l) // strings and numbers cannot fail
	return string(text)
}

// ParseLayouts reads stored layouts.
func ParseLayouts(texts []string) ([]*Layout, error) {
	layouts := make([]*Layout, len(texts))
	for i, text := range texts {
		layouts[i] = new(Layout)
		if err := json.Unmarshal([]byte(text), layouts[i]); err != nil {
			return nil, fmt.Errorf("stored layout: %w", err)
		}
	}
	return layouts, nil
}
