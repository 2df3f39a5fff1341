package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/protobridge/protobridge/internal/secret"
)

// checkWithin bounds each step of a check, which does not wait out an outage.
const checkWithin = 20 * time.Second

// report prints a line for each thing tried, and counts the failures.
type report struct{ failures int }

// add reports whether the thing passed. hint is added unless err names a setting itself.
func (r *report) add(what, detail string, err error, hint string) bool {
	if err == nil {
		fmt.Println(secret.Mask("ok    " + what + ": " + detail))
		return true
	}
	r.failures++
	reason := strings.TrimPrefix(strings.Join(strings.Fields(err.Error()), " "), what+": ")
	if !strings.Contains(reason, "PROTOBRIDGE_") {
		reason += "; " + hint
	}
	fmt.Println(secret.Mask("FAIL  " + what + ": " + reason))
	return false
}

func within(ctx context.Context, try func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, checkWithin)
	defer cancel()
	return try(ctx)
}

func check(ctx context.Context, a *app) error {
	to, err := a.openSink()
	if err != nil {
		return err
	}
	defer to.Close()
	sinkErr := within(ctx, to.Check)
	to.isUnreachable = sinkErr != nil
	from, err := a.openSource(to)
	if err != nil {
		return err
	}

	r := &report{}
	r.add("sink", to.kind, sinkErr, "check PROTOBRIDGE_SINK")
	canDecode := from.checkRegistry == nil ||
		r.add("registry", strings.Join(a.Registry.URL, ", "), within(ctx, from.checkRegistry), "check PROTOBRIDGE_REGISTRY_URL")
	findings, err := from.Check(ctx)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	r.add(a.Source, fmt.Sprintf("%d matching", len(findings)), err, "check "+from.address)
	for _, f := range findings {
		passed := r.add("topic "+f.Topic.Name, f.Detail, f.Err, "check "+from.address)
		for _, note := range f.Notes {
			fmt.Println("WARN    " + note)
		}
		if passed && f.Newest != nil && canDecode {
			a.checkRecord(ctx, r, from, f)
		}
	}
	if r.failures > 0 {
		return fmt.Errorf("%d of the checks failed", r.failures)
	}
	return nil
}
