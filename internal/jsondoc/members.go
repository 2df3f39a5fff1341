package jsondoc

import (
	"bytes"
	"iter"
)

// Members yields the name, with its quotes, and the value of each member of
// an object, and nothing for any other value. The text must be well formed
// and without white space, as Append and every decode.Decoder write it.
func Members(object []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(name, value []byte) bool) {
		if len(object) == 0 || object[0] != '{' {
			return
		}
		for i := 1; i < len(object)-1; {
			colon := skipString(object, i)
			end := skipValue(object, colon+1)
			if !yield(object[i:colon], object[colon+1:end]) {
				return
			}
			i = end + 1
		}
	}
}

// items is Members for an array.
func items(array []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		if len(array) == 0 || array[0] != '[' {
			return
		}
		for i := 1; i < len(array)-1; {
			end := skipValue(array, i)
			if !yield(array[i:end]) {
				return
			}
			i = end + 1
		}
	}
}

// skipValue returns the position of the comma or bracket that follows a value.
func skipValue(text []byte, i int) int {
	for depth := 0; ; i++ {
		switch text[i] {
		case '"':
			i = skipString(text, i) - 1
		case '{', '[':
			depth++
		case '}', ']':
			if depth--; depth < 0 {
				return i
			}
		case ',':
			if depth == 0 {
				return i
			}
		}
	}
}

// skipString returns the position after the closing quote.
func skipString(text []byte, i int) int {
	for {
		i += 1 + bytes.IndexByte(text[i+1:], '"')
		backslashes := 0
		for text[i-1-backslashes] == '\\' {
			backslashes++
		}
		if backslashes%2 == 0 {
			return i + 1
		}
	}
}
