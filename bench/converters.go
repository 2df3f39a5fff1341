package main

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	"github.com/protobridge/protobridge/bench/report"
	"github.com/protobridge/protobridge/bench/stock"
	"github.com/protobridge/protobridge/bench/workload"
	"github.com/protobridge/protobridge/internal/avro"
	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/dynamic"
	"github.com/protobridge/protobridge/internal/timestamps"
)

type shape struct {
	name string
	make workload.Maker
}

var sizes = []shape{{"Small", workload.Small}, {"Typical", workload.Typical}, {"Large", workload.Large}}

// otherModes are the timestamp modes but the default.
func otherModes() (shapes []shape) {
	for mode := timestamps.Google + 1; int(mode) < len(timestamps.Names); mode++ {
		shapes = append(shapes, shape{fmt.Sprintf("Timestamps as `%s`", mode), workload.InMode(mode)})
	}
	return shapes
}

var shapes = []shape{
	{"Wide: 200 fields", workload.Wide},
	{"Sparse: 10 of 200 fields", workload.Sparse},
	{"Maps", workload.Maps},
	{"`Struct`", workload.Struct},
	{"`Any`", workload.Any},
	{"Unknown fields", workload.Unknown},
	{"Floats, short", workload.ShortFloats},
}

// hardest are the records on which protobridge gains least.
var hardest = []shape{
	{"Non-ASCII text", workload.WorldText},
	{"Floats, full precision", workload.FullFloats},
	{"Needs merging", workload.Merged},
}

func (b *bench) protobuf(ctx context.Context) (report.Table, error) {
	table := report.Table{
		Title:   "The Protobuf converter alone",
		Caption: "Bytes to JSON in memory. The last columns say how many times as fast protobridge is.",
		Head:    []string{"Records", "Bytes", "Records per CPU-second", "Against hyperpb + protojson", "Against dynamicpb + protojson"},
	}
	for _, s := range slices.Concat(sizes, otherModes(), shapes, hardest) {
		if b.skips(s.name) {
			continue
		}
		w := b.pool(s.make)
		plan, err := dynamic.NewCompiler(w.Message.ParentFile(), dynamic.Options{Timestamps: w.Mode, ZeroValues: true}).Plan(w.Message)
		if err == nil {
			err = b.compare(ctx, &table, s.name, w, plan.Decoder(nil), stock.Hyperpb(w.Message)(), stock.Dynamicpb(w.Message)())
		}
		if err != nil {
			return table, fmt.Errorf("%s: %w", s.name, err)
		}
	}
	return table, nil
}

func (b *bench) avro(ctx context.Context) (report.Table, error) {
	const name = "Typical"
	table := report.Table{
		Title:   "The Avro converter alone",
		Caption: "The stock libraries leave timestamps as numbers, which is less work.",
		Head:    []string{"Records", "Bytes", "Records per CPU-second", "Against twmb/avro", "Against goavro"},
	}
	if b.skips(name) {
		return table, nil
	}
	w := b.pool(workload.Avro)
	plan, twmb, goavro, err := avroConverters(w.Schemas[0].Schema)
	if err == nil {
		err = b.compare(ctx, &table, name, w, plan, twmb, goavro)
	}
	return table, err
}

func avroConverters(text string) (ours decode.Decoder, twmb, goavro stock.Converter, err error) {
	schema, err := avro.Parse(text, nil)
	if err != nil {
		return nil, nil, nil, err
	}
	ours, oursErr := avro.Compile(schema, nil, avro.Options{})
	twmb, twmbErr := stock.Twmb(text)
	goavro, goavroErr := stock.Goavro(text)
	return ours, twmb, goavro, errors.Join(oursErr, twmbErr, goavroErr)
}

// compare checks what each converter gives, races them and adds a row.
func (b *bench) compare(ctx context.Context, table *report.Table, name string, w *workload.Workload, decoder decode.Decoder, peers ...stock.Converter) error {
	ours := func(dst, body []byte) ([]byte, error) { return decoder.AppendJSON(ctx, dst, body) }
	if err := verify(w, ours, func(s workload.Sample) []byte { return s.Want.Value }); err != nil {
		return err
	}
	// Many short rounds pair better than a few long ones.
	rounds, slice := 3*b.rounds, time.Duration(b.size)*time.Second/2e9
	contenders := []contender{repeat(ctx, w, ours, slice)}
	for i, peer := range peers {
		if err := verify(w, peer, func(s workload.Sample) []byte { return s.Stock }); err != nil {
			return fmt.Errorf("stock library %d: %w", i+1, err)
		}
		contenders = append(contenders, repeat(ctx, w, peer, slice))
	}
	defer debug.SetGCPercent(debug.SetGCPercent(stock.GCPercent))
	results, err := race(rounds, contenders...)
	if err != nil {
		return err
	}
	row := []string{name, report.Count(float64(w.MeanSize())), report.Count(results[0].median(perCPUSecond))}
	for _, peer := range results[1:] {
		row = append(row, report.Times(results[0].over(peer, perCPUSecond)))
	}
	table.Add(row...)
	return nil
}
