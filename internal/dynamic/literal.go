package dynamic

// A literal is JSON text that is known beforehand. Most are short, and two
// moves of a fixed size cost less than the call that append makes.
type literal struct {
	first, second [16]byte
	text          string
}

func newLiteral(text []byte) literal {
	l := literal{text: string(text)}
	copy(l.second[:], text[copy(l.first[:], text):])
	return l
}

func (l *literal) appendTo(dst []byte) []byte {
	n := len(dst)
	if len(l.text) > 32 || cap(dst)-n < 32 {
		return append(dst, l.text...)
	}
	spare := dst[n : n+32 : n+32]
	*(*[16]byte)(spare) = l.first
	*(*[16]byte)(spare[16:]) = l.second
	return dst[:n+len(l.text)]
}
