package dynamic

import (
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"
)

// The keys that stand for no field.
const (
	typeKey    = "@type"
	unknownKey = "@unknown"
)

// keysOf returns a different JSON key for each field of one message.
// Registries accept schemas whose JSON names clash. There, a field whose key
// another could claim goes by its declared name, which is unique.
func keysOf(fields []protoreflect.FieldDescriptor, jsonNames bool) []string {
	keys := make([]string, len(fields))
	claims := map[string]int{typeKey: 1, unknownKey: 1}
	clash := false
	for i, fd := range fields {
		keys[i] = preferredKey(fd, jsonNames)
		claims[keys[i]]++
		clash = clash || claims[keys[i]] > 1
	}
	if !clash {
		return keys
	}
	for i, fd := range fields {
		if name := declaredName(fd); name != keys[i] {
			claims[name]++
		}
	}
	for i, fd := range fields {
		if claims[keys[i]] > 1 {
			keys[i] = declaredName(fd)
		}
	}
	return keys
}

func preferredKey(fd protoreflect.FieldDescriptor, jsonNames bool) string {
	switch {
	case fd.IsExtension():
		return declaredName(fd)
	case !jsonNames:
		return fd.TextName()
	case fd.JSONName() == "": // a descriptor need not carry it
		return string(appendCamelCase(nil, []byte(fd.Name())))
	}
	return strings.ToValidUTF8(fd.JSONName(), "\uFFFD")
}

func declaredName(fd protoreflect.FieldDescriptor) string {
	if fd.IsExtension() {
		return "[" + string(fd.FullName()) + "]"
	}
	return string(fd.Name())
}

func appendCamelCase(dst, name []byte) []byte {
	for i, c := range name {
		if i > 0 && name[i-1] == '_' && isLower(c) {
			c -= 'a' - 'A'
		}
		if c != '_' {
			dst = append(dst, c)
		}
	}
	return dst
}

func isLower(c byte) bool { return c >= 'a' && c <= 'z' }
