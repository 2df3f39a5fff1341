package stock

import (
	"github.com/linkedin/goavro/v2"
	"github.com/twmb/avro"
)

// Twmb is twmb/avro, with no Go struct for the record.
func Twmb(schema string) (Converter, error) {
	parsed, err := avro.Parse(schema)
	return func(dst, body []byte) ([]byte, error) {
		var value any
		if _, err := parsed.Decode(body, &value); err != nil {
			return dst, err
		}
		return parsed.AppendEncodeJSON(dst, value)
	}, err
}

// Goavro is linkedin/goavro, writing unions with no wrapper.
func Goavro(schema string) (Converter, error) {
	codec, err := goavro.NewCodecForStandardJSONFull(schema)
	return func(dst, body []byte) ([]byte, error) {
		value, _, err := codec.NativeFromBinary(body)
		if err != nil {
			return dst, err
		}
		return codec.TextualFromNative(dst, value)
	}, err
}
