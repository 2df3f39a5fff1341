package source

import "testing"

// Sinks store fingerprints, so another definition would make every partition look rewritten.
func TestFingerprintNeverChanges(t *testing.T) {
	record := Record{Timestamp: 1700000000123, Key: []byte("key"), Value: []byte("value"), Headers: []Header{{Name: []byte("a"), Value: []byte("b")}}}
	if got := record.Anchor().Fingerprint; got != 1570657125 {
		t.Errorf("the fingerprint is %d", got)
	}
}
