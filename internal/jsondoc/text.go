package jsondoc

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"math/bits"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// The letters that may follow a backslash, other than u, and what they mean.
const (
	escapeLetters  = `"\/bfnrt`
	escapeMeanings = "\"\\/\b\f\n\r\t"
)

// text reads a string from its opening quote, and tells whether it holds an escape.
func (s *scanner) text(i int) (end int, escaped bool) {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	src := s.src
	for i++; ; {
		// Eight bytes at a time, up to the first that is a quote, a
		// backslash, a control character or not ASCII.
		for ; i+8 <= len(src); i += 8 {
			w := binary.LittleEndian.Uint64(src[i:])
			if special := (w | (w - ones*' ') | (w ^ ones*'"' - ones) | (w ^ ones*'\\' - ones)) & highs; special != 0 {
				i += bits.TrailingZeros64(special) / 8
				break
			}
		}
		switch c := s.at(i); {
		case c == '"':
			return i + 1, escaped
		case c == '\\':
			r, size := unescape(src[i:])
			if size == 0 {
				return s.fail(i, "invalid escape"), false
			}
			if utf16.IsSurrogate(r) {
				return s.fail(i, "an escape is half of a surrogate pair, which UTF-8 cannot hold"), false
			}
			i, escaped = i+size, true
		case c < ' ':
			return s.fail(i, "a control character in a string is not escaped"), false
		case c < utf8.RuneSelf:
			i++
		default:
			for s.at(i) >= utf8.RuneSelf {
				_, size := utf8.DecodeRune(src[i:])
				if size == 1 {
					return s.fail(i, "invalid UTF-8"), false
				}
				i += size
			}
		}
	}
}

// unescape reads the escape that text starts with, or both of a surrogate
// pair. The size is 0 if there is none.
func unescape(text []byte) (r rune, size int) {
	if len(text) > 1 && text[1] != 'u' {
		if n := strings.IndexByte(escapeLetters, text[1]); n >= 0 {
			return rune(escapeMeanings[n]), 2
		}
	}
	r, ok := codeUnit(text)
	if !ok {
		return 0, 0
	}
	if utf16.IsSurrogate(r) {
		low, _ := codeUnit(text[6:])
		if pair := utf16.DecodeRune(r, low); pair != utf8.RuneError {
			return pair, 12
		}
	}
	return r, 6
}

func codeUnit(text []byte) (rune, bool) {
	if len(text) < 6 || text[0] != '\\' || text[1] != 'u' {
		return 0, false
	}
	var unit [2]byte
	if _, err := hex.Decode(unit[:], text[2:6]); err != nil {
		return 0, false
	}
	return rune(binary.BigEndian.Uint16(unit[:])), true
}

// Unquote appends the text of a well-formed JSON string.
func Unquote(dst, quoted []byte) []byte {
	for rest := quoted[1 : len(quoted)-1]; ; {
		i := bytes.IndexByte(rest, '\\')
		if i < 0 {
			return append(dst, rest...)
		}
		r, size := unescape(rest[i:])
		dst, rest = utf8.AppendRune(append(dst, rest[:i]...), r), rest[i+size:]
	}
}
