package avro

import (
	"slices"

	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/fault"
)

// A tag marks a branch of a union whose JSON could be taken for another branch's.
type tag uint8

const (
	untagged   tag = iota
	tagMember      // {"@type":"a.R", then the record's fields}
	tagWrapper     // {"@type":"a.E","value":…}
	tagBase64      // {"base64":"…"}
)

const typeKey, base64Key = "@type", "base64"

// tagKeys says which keys the tags of a union use. An untagged record or map
// of that union could have the same keys.
type tagKeys struct{ hasType, hasBase64 bool }

func collectTagKeys(tags map[*Schema]tag) (keys tagKeys) {
	for _, t := range tags {
		keys.hasType, keys.hasBase64 = keys.hasType || t != tagBase64, keys.hasBase64 || t == tagBase64
	}
	return keys
}

// matchRecord reports whether the record's JSON could be taken for a tagged branch.
func (k tagKeys) matchRecord(record *Schema) bool {
	return k.hasType && record.hasTypeField || k.hasBase64 && len(record.fields) == 1 && record.fields[0].name == base64Key
}

// matchMap is matchRecord for one map value, whose keys are data.
func (k tagKeys) matchMap(object []byte, members []member) bool {
	hasOnlyBase64 := k.hasBase64
	for _, m := range members {
		key := m.key(object)
		if k.hasType && string(key) == `,"`+typeKey+`"` {
			return true
		}
		hasOnlyBase64 = hasOnlyBase64 && string(key) == `,"`+base64Key+`"`
	}
	return hasOnlyBase64
}

// wrapMap puts the map that starts at dst[start] inside a tagWrapper.
func wrapMap(dst []byte, start int) []byte {
	const prefix = `{"` + typeKey + `":"map","value":`
	dst = append(dst, prefix...)
	copy(dst[start+len(prefix):], dst[start:])
	copy(dst[start:], prefix)
	return append(dst, '}')
}

// maxComparedSymbols bounds the work of finding shared symbols, since many
// unions can name the same large enums.
const maxComparedSymbols = decode.MaxSchema

var errComparedSymbols = fault.Record(fault.Limit, "unions of several enums hold more than the limit of %d symbols", maxComparedSymbols)

// findTags returns the tags of a union's ambiguous branches, or nil if it has none.
func (p *parser) findTags(branches []*Schema) (map[*Schema]tag, error) {
	count, fixedCountBySize := map[op]int{}, map[int]int{}
	for _, branch := range branches {
		count[branch.op()]++
		if branch.kind == kindFixed && branch.op() == opBytes {
			fixedCountBySize[branch.size]++
		}
	}
	hasSharedSymbol := false
	if count[opEnum] > 1 {
		if hasSharedSymbol = p.shareSymbol(branches); p.comparedSymbols > maxComparedSymbols {
			return nil, errComparedSymbols
		}
	}
	// Other strings, such as dates and UUIDs, are never valid base64.
	hasText := count[opString]+count[opEnum]+count[opDecimal]+count[opBigDecimal] > 0

	var tags map[*Schema]tag
	for _, branch := range branches {
		var t tag
		switch op := branch.op(); {
		case op == opRecord && count[opRecord]+count[opMap] > 1:
			t = tagMember
		case op == opEnum && hasSharedSymbol, op == opBytes && branch.kind == kindFixed && fixedCountBySize[branch.size] > 1:
			t = tagWrapper
		case op == opBytes && hasText:
			t = tagBase64
		default:
			continue
		}
		if tags == nil {
			tags = map[*Schema]tag{}
		}
		tags[branch] = t
	}
	return tags, nil
}

// shareSymbol reports whether two enums among branches have a symbol in common.
func (p *parser) shareSymbol(branches []*Schema) bool {
	owners := map[string]*Schema{}
	for _, branch := range branches {
		for _, symbol := range branch.symbols {
			p.comparedSymbols++
			if owner := owners[symbol]; owner != nil && owner != branch {
				return true
			}
			owners[symbol] = branch
		}
	}
	return false
}

// compileBranch reads writer as one branch of union. If that is the reader's
// type itself and no union, it has no tags.
func (c *compiler) compileBranch(writer, branch, union *Schema) step {
	value := c.compileType(writer, branch)
	t := union.tags[branch]
	switch {
	case value.op == opMap:
		value.tagKeys = union.tagKeys
	// findTags cannot decide this: a recursive record has no fields yet when its union is parsed.
	case value.op == opRecord && union.tagKeys.matchRecord(branch):
		t = tagMember
	}
	if t == untagged || value.op == opFail {
		return value
	}
	typeMember := `{"` + typeKey + `":` + quote(branch.name)
	switch {
	case t == tagBase64:
		value.prefix = `{"` + base64Key + `":`
	case t == tagMember && !branch.hasTypeField:
		value.prefix = typeMember
		return step{op: opTaggedRecord, writer: writer, inner: []step{value}}
	default:
		value.prefix = typeMember + `,"value":`
	}
	return step{op: opWrapped, writer: writer, inner: []step{value, {prefix: "}"}}}
}

// InheritTag returns s as the sole branch of a union, with the tag that branch
// has in union. It returns s itself if there is no tag, or if s is of another type.
func (s *Schema) InheritTag(union, branch *Schema) *Schema {
	if s.op() != branch.op() || union.tags[branch] == untagged {
		return s
	}
	return &Schema{kind: kindUnion, branches: []*Schema{s}, tags: map[*Schema]tag{s: union.tags[branch]}}
}

func hasTypeField(fields []field) bool {
	return slices.ContainsFunc(fields, func(f field) bool { return f.name == typeKey })
}

// appendTaggedRecord writes a record's fields into the object that its prefix has opened.
func (w *walk) appendTaggedRecord(s *step, dst []byte, at int) ([]byte, int) {
	dst = append(dst, s.prefix...)
	start := len(dst)
	switch dst, at = w.nested(s, dst, at); {
	case at == failed:
	case len(dst) == start+len("{}"):
		dst = append(dst[:start], '}')
	default:
		dst[start] = ','
	}
	return dst, at
}
