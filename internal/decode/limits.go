package decode

import "github.com/protobridge/protobridge/internal/fault"

// The limits that hold for every format.
const (
	MaxRecord = 64 << 20 // bytes of a record's key, value and headers
	MaxRow    = 64 << 20 // bytes of JSON; a Decoder stops soon after it has appended this many
	MaxDepth  = 1000     // levels of nesting
	MaxSchema = 16 << 20 // bytes of a schema's text
)

// The errors of input past a limit.
var (
	ErrRecordSize = fault.Record(fault.Limit, "record is larger than the limit of %d MiB", MaxRecord>>20)
	ErrRowSize    = fault.Record(fault.Limit, "row is larger than the limit of %d MiB", MaxRow>>20)
	ErrDepth      = fault.Record(fault.Limit, "nesting depth is past the limit of %d levels", MaxDepth)
	ErrSchemaSize = fault.Record(fault.Limit, "schema is larger than the limit of %d MiB", MaxSchema>>20)
)
