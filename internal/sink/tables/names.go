package tables

import (
	"crypto/sha256"
	"encoding/hex"
	"iter"
	"strconv"
	"strings"
	"unicode/utf8"
)

// maxName is PostgreSQL's limit in bytes, past which it cuts names silently.
const maxName = 63

// Names makes the names of tables and views. Prefix is TABLE_PREFIX as package
// config leaves it: up to 24 lower-case letters, digits and underscores.
type Names struct{ Prefix string }

// Own returns the name of one of the sink's own tables, such as "dead_letters".
func (n Names) Own(name string) string { return n.Prefix + "protobridge_" + name }

// Table yields, without end, the names to try for a topic's table. Every copy
// of the daemon tries the same names in the same order.
func (n Names) Table(topic string) iter.Seq[string] {
	name := n.Prefix + plain(topic)
	if topic == "" || strings.HasPrefix(name, n.Own("")) {
		return candidates(name, topic)
	}
	return candidates(name, topic, name)
}

// ViewNames is Names.Table for the typed view of a table's rows of one type.
func ViewNames(table, typeName string) iter.Seq[string] {
	full := table + "__" + plain(typeName)
	if typeName == "" {
		full += "value"
	}
	if len(full) <= maxName {
		return candidates(full, table+"."+typeName, full)
	}
	short := table + "__" + plain(typeName[strings.LastIndexByte(typeName, '.')+1:])
	return candidates(short, table+"."+typeName, short)
}

// candidates yields the preferred names that fit, then stem with hashes of identity.
func candidates(stem, identity string, preferred ...string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, name := range preferred {
			if len(name) <= maxName && !yield(name) {
				return
			}
		}
		const digits = 8
		stem := strings.ToValidUTF8(stem[:min(len(stem), maxName-digits-1)], "")
		for try := 0; yield(stem + "_" + Hash(strconv.Itoa(try) + identity)[:digits]); try++ {
		}
	}
}

// plain turns text into lower-case letters, digits and underscores.
func plain(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case 'a' <= r && r <= 'z', '0' <= r && r <= '9':
			return r
		case 'A' <= r && r <= 'Z':
			return r - 'A' + 'a'
		}
		return '_'
	}, text)
}

// Hash returns the SHA-256 of text in hexadecimal.
func Hash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])
}

// Storable returns a name or id as a text column and its index can hold it:
// itself as a rule, else its hash. Different texts stay different.
func Storable(text string) string {
	const maxBytes, marker = 512, "sha256:"
	if len(text) > maxBytes || !utf8.ValidString(text) || strings.ContainsRune(text, 0) || strings.HasPrefix(text, marker) {
		return marker + Hash(text)
	}
	return text
}
