package dynamic

import (
	"errors"
	"io"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/timestamps"
)

// The errors of bytes that are not Protobuf.
var (
	errCutShort    = fault.Record(fault.Malformed, "data is cut short")
	errFieldNumber = fault.Record(fault.Malformed, "invalid field number")
	errWireType    = fault.Record(fault.Malformed, "invalid wire type")
	errEncoding    = fault.Record(fault.Malformed, "invalid varint, tag or group end")
)

// The errors of values that JSON cannot hold.
var (
	errUTF8      = fault.Record(fault.Malformed, "invalid UTF-8")
	errTime      = fault.Record(fault.Malformed, "%w", timestamps.ErrRange)
	errDuration  = fault.Record(fault.Malformed, "duration is out of range (10,000 years, nanos below 1e9 and of the same sign)")
	errMaskPath  = fault.Record(fault.Malformed, "field mask holds a path that is not in lower_snake_case")
	errNoKind    = fault.Record(fault.Malformed, "google.protobuf.Value has no kind set")
	errNotFinite = fault.Record(fault.Malformed, "google.protobuf.Value holds NaN or an infinity")
	errNoTypeURL = fault.Record(fault.Malformed, "google.protobuf.Any has a value but no type_url")
)

// wireError explains a negative size from protowire, whose own texts vary between builds.
func wireError(size int) error {
	if errors.Is(protowire.ParseError(size), io.ErrUnexpectedEOF) {
		return errCutShort
	}
	return errEncoding
}

// A pathError says where in a record an error arose. It has the class of that error.
type pathError struct {
	path decode.Path
	err  error
}

// maxSteps is the most steps that the text of a path shows.
const maxSteps = 32

func (e *pathError) Error() string {
	return "field " + e.path.Text(maxSteps) + ": " + e.err.Error()
}

func (e *pathError) Unwrap() error { return e.err }

// noIndex stands for a whole field.
const noIndex = -1

// inField adds a field to the front of err's path, unless it is nil. A map's
// entries go by their index too: their keys are payload, which errors never quote.
func inField(f *field, index int, err error) error {
	if f == nil {
		return err
	}
	located, ok := errors.AsType[*pathError](err)
	if !ok {
		located = &pathError{err: err}
	}
	if f.repeated && index != noIndex {
		located.path.InItem(index)
	}
	located.path.InField(f.key)
	return located
}
