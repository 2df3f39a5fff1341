package decode

// A Type describes the top level of a Decoder's JSON, whatever the format, so
// that a sink can offer typed columns. It is immutable.
type Type struct {
	Name   string // the full name; "" if the schema gives none
	Fields []Field
}

// A Field is one member of a value. It may be absent or null in any row.
type Field struct {
	// Key is the member's name in the JSON, which may be "".
	Key string
	// Whole marks the single Field of a value that is not an object. It has no Key.
	Whole bool
	// Number identifies the field across renames; 0 where only Key does.
	Number int32
	Kind   Kind
	// Object describes the member DataKey, if that is itself an object.
	Object *Type
}

// DataKey is the member that holds the data if the value is a CloudEvent.
const DataKey = "data"

// Kind says how a Field is written in JSON.
type Kind uint8

// The kinds of field. JSON Schema values are not validated by default, so a
// row may hold anything under any Kind.
const (
	JSON           Kind = iota // nested, repeated or of mixed type
	Bool                       // true or false
	Int32                      // a number
	Int64                      // a number or a string of digits; also uint32
	Uint64                     // a number or a string of digits
	Float32                    // a number, "NaN", "Infinity" or "-Infinity"
	Float64                    // the same
	Decimal                    // an exact decimal, as a string or a number
	Text                       // a string; an enum's unknown value is a number
	Bytes                      // standard base64
	Timestamp                  // an instant in the timestamp mode
	TimestampText              // an instant in RFC 3339, whatever the mode
	LocalTimestamp             // "2024-02-29T09:47:25.5", with no zone
	Date                       // "2024-02-29"
	TimeOfDay                  // "09:47:25.5"
)
