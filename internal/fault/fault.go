// Package fault classifies errors where they arise, so that one place can
// decide what follows. An error of no class stops the process.
package fault

import (
	"crypto/tls"
	"errors"
	"fmt"
)

// Cause is the coarse reason for a dead letter. It labels metrics and counts,
// so the set stays small.
type Cause string

// The causes of dead letters.
const (
	Frame         Cause = "frame"          // no magic byte, a short prefix, a bad message index
	UnknownSchema Cause = "unknown_schema" // the registry does not know the id or a reference
	BadSchema     Cause = "bad_schema"     // the schema does not compile
	Encrypted     Cause = "encrypted"      // the schema's rules encrypt the payload
	Malformed     Cause = "malformed"      // the bytes do not fit the schema
	Limit         Cause = "limit"          // past a size or nesting limit
	Refused       Cause = "refused"        // the sink cannot hold the row
	Internal      Cause = "internal"       // a decoder or a schema compiler panicked
)

// RecordError is a fault of one record, which becomes a dead letter.
type RecordError struct {
	Cause Cause
	Err   error
}

func (e *RecordError) Error() string { return e.Err.Error() }
func (e *RecordError) Unwrap() error { return e.Err }

// Record reports a bad record. The text must not quote the payload.
func Record(cause Cause, format string, args ...any) error {
	return &RecordError{Cause: cause, Err: fmt.Errorf(format, args...)}
}

// CauseOf returns the cause of a bad record, and false for any other error.
func CauseOf(err error) (Cause, bool) {
	if bad, ok := errors.AsType[*RecordError](err); ok {
		return bad.Cause, true
	}
	return "", false
}

// IsRecord reports whether err is a bad record.
func IsRecord(err error) bool {
	_, ok := CauseOf(err)
	return ok
}

// SetupError is a wrong set-up, which ends the process.
type SetupError struct {
	// Setting is what to change, without the PROTOBRIDGE_ prefix.
	Setting string
	Err     error
}

func (e *SetupError) Error() string { return "PROTOBRIDGE_" + e.Setting + ": " + e.Err.Error() }
func (e *SetupError) Unwrap() error { return e.Err }

// Setup reports a wrong set-up that changing the named setting mends.
func Setup(setting, format string, args ...any) error {
	return &SetupError{Setting: setting, Err: fmt.Errorf(format, args...)}
}

// IsSetup reports whether err is a wrong set-up.
func IsSetup(err error) bool {
	_, ok := errors.AsType[*SetupError](err)
	return ok
}

// Untrusted reports whether a server's certificate failed verification, which
// is a wrong set-up at the start and an outage later.
func Untrusted(err error) bool {
	_, ok := errors.AsType[*tls.CertificateVerificationError](err)
	return ok
}

type outageError struct{ error }

func (e outageError) Unwrap() error { return e.error }

// Outage reports a server that is unavailable for now. The call is repeated
// until it works, and never makes a dead letter.
func Outage(format string, args ...any) error { return outageError{fmt.Errorf(format, args...)} }

// IsOutage reports whether err is an outage.
func IsOutage(err error) bool {
	_, ok := errors.AsType[outageError](err)
	return ok
}

type topicError struct{ error }

func (e topicError) Unwrap() error { return e.error }

// Topic reports a fault of one topic or its table. That topic pauses and is
// read again later; the others go on.
func Topic(format string, args ...any) error { return topicError{fmt.Errorf(format, args...)} }

// IsTopic reports whether err is a fault of one topic.
func IsTopic(err error) bool {
	_, ok := errors.AsType[topicError](err)
	return ok
}
