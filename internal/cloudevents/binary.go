package cloudevents

import (
	"context"

	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/source"
)

var dataContentType = []byte("datacontenttype")

// attributeName returns what follows "ce_" in the name of a header that is set.
func attributeName(h source.Header) []byte {
	if len(h.Name) > 3 && h.Name[2] == '_' && h.Name[0]|0x20 == 'c' && h.Name[1]|0x20 == 'e' && h.Value != nil {
		return h.Name[3:]
	}
	return nil
}

func scanHeaders(headers []source.Header) (contentType []byte, hasAttributes bool) {
	seen := 0
	for _, h := range headers {
		if name := attributeName(h); name != nil {
			for i, want := range required {
				if equalFold(name, want) {
					seen |= 1 << i
				}
			}
		} else if equalFold(h.Name, "content-type") {
			contentType = h.Value
		}
	}
	return contentType, seen == allRequired
}

// binary reads an event whose attributes are headers and whose value is the data.
func (l *lookup) binary(ctx context.Context, record *source.Record, contentType []byte) (decode.Payload, error) {
	a := &l.attributes
	a.reset()
	for _, h := range record.Headers {
		if name := attributeName(h); name != nil {
			a.add(a.keep(appendLower(a.text, name)), h.Value, false)
		}
	}
	if contentType != nil {
		a.add(dataContentType, contentType, false)
	}
	if record.Value == nil {
		return l.event(decode.Payload{}, nil)
	}
	media := parseMediaType(a.contentType)
	if payload, framed, err := l.framedData(ctx, record, media); framed {
		return l.event(payload, err)
	}
	return l.event(l.unframedData(unframed, record.Value, media))
}

func appendLower(dst, name []byte) []byte {
	for _, c := range name {
		if 'A' <= c && c <= 'Z' {
			c += 'a' - 'A'
		}
		dst = append(dst, c)
	}
	return dst
}
