package postgres

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"
)

func FuzzRefusals(f *testing.F) {
	for _, seed := range []string{`"\u0000"`, `"\\u0000"`, `"\ud83d\ude00"`, `"\ud83d`, `"\u00`, `\`, `[1e131072,"1"]`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		escapeErr, numberErr := badEscape(data), badNumber(data)
		var text *string
		if json.Unmarshal(data, &text) != nil || text == nil {
			return
		}
		// The decoder reads half a surrogate pair as U+FFFD.
		hasNUL, hasHalf := strings.ContainsRune(*text, 0), strings.ContainsRune(*text, '\uFFFD')
		if numberErr != nil || hasNUL && escapeErr == nil || !hasNUL && errors.Is(escapeErr, errNUL) || !hasHalf && errors.Is(escapeErr, errSurrogate) {
			t.Errorf("%s: %v and %v", data, escapeErr, numberErr)
		}
	})
}
