package cloudevents

import "bytes"

// A mediaType is a content type without its parameters. It may be in any case.
type mediaType []byte

func parseMediaType(contentType []byte) mediaType {
	name, _, _ := bytes.Cut(contentType, []byte(";"))
	return bytes.TrimSpace(name)
}

func equalFold(text []byte, lower string) bool {
	return len(text) == len(lower) && bytes.EqualFold(text, []byte(lower))
}

func (m mediaType) starts(with string) bool {
	return len(m) >= len(with) && equalFold(m[:len(with)], with)
}

func (m mediaType) ends(with string) bool {
	return len(m) >= len(with) && equalFold(m[len(m)-len(with):], with)
}

func (m mediaType) has(word string) bool {
	for ; len(m) > 0; m = m[1:] {
		if m.starts(word) {
			return true
		}
	}
	return false
}

func (m mediaType) isEvent() bool { return m.starts("application/cloudevents") }

func (m mediaType) isJSON() bool { return m.ends("/json") || m.ends("+json") }

// isText is true where structured mode would hold the data as a string.
func (m mediaType) isText() bool { return m.starts("text/") && !m.isJSON() }

// isRegistryFormat is true for what a registry's serializers write.
func (m mediaType) isRegistryFormat() bool { return m.isJSON() || m.has("proto") || m.has("avro") }

// isMedia is true for bytes that are never framed, though they may start with a zero.
func (m mediaType) isMedia() bool {
	return m.isText() || m.starts("image/") || m.starts("audio/") || m.starts("video/") || m.starts("font/")
}
