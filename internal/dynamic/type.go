package dynamic

import "github.com/protobridge/protobridge/internal/decode"

// Type describes the top level of the plan's JSON.
func (p *Plan) Type() *decode.Type {
	t := p.topLevel()
	for i, column := range t.Fields {
		if column.Key != decode.DataKey {
			continue
		}
		if f := &p.fields[i]; f.kind == messageKind && !f.repeated && f.plan.form == objectForm {
			t.Fields[i].Object = f.plan.topLevel()
		}
	}
	return t
}

func (p *Plan) topLevel() *decode.Type {
	t := &decode.Type{Name: string(p.desc.FullName())}
	if p.form != objectForm {
		t.Fields = []decode.Field{{Whole: true, Kind: p.columnKind()}}
		return t
	}
	p.ready()
	for i := range p.fields {
		f := &p.fields[i]
		t.Fields = append(t.Fields, decode.Field{Key: f.key, Number: int32(f.desc.Number()), Kind: f.columnKind()})
	}
	return t
}

func (p *Plan) columnKind() decode.Kind {
	switch p.form {
	case timestampForm:
		return decode.Timestamp
	case durationForm, fieldMaskForm:
		return decode.Text
	case decimalForm:
		return decode.Decimal
	case bareForm:
		if p.ready(); len(p.fields) == 1 {
			return p.fields[0].columnKind()
		}
	}
	return decode.JSON
}

func (f *field) columnKind() decode.Kind {
	if f.repeated {
		return decode.JSON
	}
	switch f.kind {
	case boolKind:
		return decode.Bool
	case int32Kind, sint32Kind:
		return decode.Int32
	case uint32Kind, int64Kind, sint64Kind, quotedInt64Kind, quotedSint64Kind:
		return decode.Int64
	case uint64Kind, quotedUint64Kind:
		return decode.Uint64
	case floatKind:
		return decode.Float32
	case doubleKind:
		return decode.Float64
	case stringKind, enumKind:
		return decode.Text
	case bytesKind:
		return decode.Bytes
	case messageKind:
		return f.plan.columnKind()
	}
	return decode.JSON
}
