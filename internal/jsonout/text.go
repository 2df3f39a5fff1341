// Package jsonout appends JSON text and numbers. Every format writes through
// it, so the same value gives the same bytes whatever it was read from.
//
// The functions store whole words, so they may overwrite a few bytes of dst's
// spare capacity beyond the result.
package jsonout

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/segmentio/asm/base64"
	"github.com/segmentio/asm/utf8"
)

const (
	eachByte = 0x01010101_01010101 // times a byte, gives a word of eight of them
	highBits = 0x80 * eachByte
)

// spellings holds each byte as a JSON string has it: the text in the low bytes
// of a word, and its length in the highest.
var spellings = func() (table [256]uint64) {
	for c := range table {
		text := []byte{byte(c)}
		if i := strings.IndexByte("\"\\\b\f\n\r\t", byte(c)); i >= 0 {
			text = []byte{'\\', `"\bfnrt`[i]}
		} else if c < ' ' {
			text = fmt.Appendf(nil, `\u%04x`, c)
		}
		word := [8]byte{7: byte(len(text))}
		copy(word[:], text)
		table[c] = binary.LittleEndian.Uint64(word[:])
	}
	return table
}()

// nearEscapable sets the high bit of the first byte of word that needs an
// escape, and of no ASCII byte before it.
func nearEscapable(word uint64) uint64 {
	// Flipping bit 1 moves the quote next to the control characters.
	controlOrQuote := (word ^ 0x02*eachByte) - 0x21*eachByte
	backslash := (word ^ '\\'*eachByte) - eachByte
	return controlOrQuote | backslash
}

// String appends text as a JSON string. If text is not UTF-8 it returns dst
// at its original length, and false.
func String(dst, text []byte) ([]byte, bool) {
	done := 0
	if n := len(text); n >= 8 && cap(dst)-len(dst) >= n+2 {
		out := dst[len(dst) : len(dst)+n+2]
		out[0], out[n+1] = '"', '"'
		if done = copyPlain(out[1:], text); done == n {
			return dst[:len(dst)+n+2], true
		}
	}
	out, isASCII := appendEscaped(dst, text, done)
	if !isASCII && !utf8.Valid(text[done:]) {
		return dst, false
	}
	return out, true
}

// copyPlain copies text, of 8 bytes or more, a word at a time while it is
// ASCII that needs no escape, as most text is. It returns how far it got.
func copyPlain(out, text []byte) int {
	text, out = text[:len(text):len(text)], out[:len(text):len(text)] // one bounds check then serves both
	at, last := 0, len(text)-8
	for ; at < last; at += 8 {
		word := binary.LittleEndian.Uint64(text[at : at+8 : at+8])
		if !isPlain(word) {
			return at
		}
		binary.LittleEndian.PutUint64(out[at:at+8:at+8], word)
	}
	word := binary.LittleEndian.Uint64(text[last:]) // it may overlap the one before
	if !isPlain(word) {
		return at
	}
	binary.LittleEndian.PutUint64(out[last:], word)
	return len(text)
}

func isPlain(word uint64) bool { return (nearEscapable(word)|word)&highBits == 0 }

// appendEscaped is String without the check for UTF-8. The first done bytes are
// ASCII, and stand in dst's spare capacity already, after room for the quote.
func appendEscaped(dst, text []byte, done int) (_ []byte, isASCII bool) {
	dst = append(dst, '"')[:len(dst)+1+done]
	var all uint64 // every byte, ORed
	for rest := text[done:]; ; rest = rest[8:] {
		if cap(dst)-len(dst) < wordRoom {
			dst = slices.Grow(dst, len(rest)+wordRoom)
		}
		out := (*[wordRoom]byte)(dst[len(dst):cap(dst)])
		if len(rest) < 8 {
			var size uint64
			for _, c := range rest {
				size, all = spell(out, size, c), all|uint64(c)
			}
			out[size] = '"'
			return dst[:len(dst)+int(size)+1], all&highBits == 0
		}
		word, size := binary.LittleEndian.Uint64(rest), uint64(8)
		if all |= word; nearEscapable(word)&^word&highBits == 0 {
			binary.LittleEndian.PutUint64(out[:], word)
		} else {
			size = spell(out, spell(out, spell(out, spell(out, 0, rest[0]), rest[1]), rest[2]), rest[3])
			size = spell(out, spell(out, spell(out, spell(out, size, rest[4]), rest[5]), rest[6]), rest[7])
		}
		dst = dst[:len(dst)+int(size)]
	}
}

// wordRoom is enough for the spellings of 8 bytes, and lets the compiler see that.
const wordRoom = 64 + 8

// spell writes c at out[at:] and returns where it ends. It has no branch, since
// where escapes fall is hard to predict.
func spell(out *[wordRoom]byte, at uint64, c byte) uint64 {
	binary.LittleEndian.PutUint64(out[at&63:], spellings[c])
	return at + spellings[c]>>56
}

// StringFits reports whether String would append at most room bytes. Escapes
// can make text six times as long, so a limit is best checked beforehand.
func StringFits(text []byte, room int) bool {
	room -= len(text) + len(`""`)
	if 5*len(text) > room {
		for _, c := range text {
			room -= int(spellings[c]>>56) - 1
		}
	}
	return room >= 0
}

// Quote appends a name or message as a JSON string, with U+FFFD for bytes that are not UTF-8.
func Quote(dst []byte, text string) []byte {
	out, isASCII := appendEscaped(dst, []byte(text), 0)
	if !isASCII {
		out, _ = appendEscaped(dst, []byte(strings.ToValidUTF8(text, "\uFFFD")), 0)
	}
	return out
}

// Base64 appends data as a JSON string of standard, padded base64.
func Base64(dst, data []byte) []byte {
	size := base64.StdEncoding.EncodedLen(len(data))
	dst = append(slices.Grow(dst, size+2), '"')
	end := len(dst) + size
	base64.StdEncoding.Encode(dst[len(dst):end], data)
	return append(dst[:end], '"')
}

// Plain appends bytes that have no schema: null for nil, a string for UTF-8
// with no control character but tab and line ends, else {"base64":"…"}.
func Plain(dst, data []byte) []byte {
	if data == nil {
		return append(dst, "null"...)
	}
	if !hasControl(data) {
		if out, ok := String(dst, data); ok {
			return out
		}
	}
	return append(Base64(append(dst, `{"base64":`...), data), '}')
}

// hasControl reports whether text, if it is UTF-8, holds a control character
// other than tab and line ends.
func hasControl(text []byte) bool {
	for len(text) >= 8 {
		word := binary.LittleEndian.Uint64(text)
		if ((word-' '*eachByte)|(word+eachByte))&highBits != 0 {
			break // not all of it is printable ASCII
		}
		text = text[8:]
	}
	for i, c := range text {
		switch {
		case c < ' ' && c != '\t' && c != '\n' && c != '\r', c == 0x7f:
			return true
		case c == 0xc2 && i+1 < len(text) && text[i+1] < 0xa0: // U+0080 to U+009F
			return true
		}
	}
	return false
}
