package main

import (
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/usagebus/usagebus/internal/test/lab"
	"github.com/usagebus/usagebus/internal/text/table"
)

// figure is one result of a trial. Speed drifts between trials, so each ratio is taken within one.
type figure struct {
	Name   string
	Value  float64
	Target target
}

// target has one bound, or none.
type target struct{ Least, Most *float64 }

func atLeast(bound float64) target { return target{Least: &bound} }
func atMost(bound float64) target  { return target{Most: &bound} }

func (t target) judge(value float64) (text string, met bool) {
	switch {
	case t.Least != nil:
		return fmt.Sprintf("at least %.6g", *t.Least), value >= *t.Least
	case t.Most != nil:
		return fmt.Sprintf("at most %.3g", *t.Most), value <= *t.Most
	}
	return "", true
}

// result is what the trials say of one figure.
type result struct {
	name, verdict       string
	median, least, most float64
}

var resultTable = table.Table[result]{Indent: 2, Columns: []table.Column[result]{
	{MinWidth: 49, Text: func(r result) string { return r.name }},
	{MinWidth: 10, Figure: func(dst []byte, r result) []byte { return fmt.Appendf(dst, "%.2f", r.median) }},
	{MinWidth: 23, Text: func(r result) string { return fmt.Sprintf("(%.2f to %.2f)", r.least, r.most) }},
	{Text: func(r result) string { return r.verdict }},
}}

// report prints each figure's median and range, and fails if a median misses its target.
func report(out io.Writer, scenario string, trials [][]figure) (misses error) {
	var results []result
	for i, f := range trials[0] {
		var values []float64
		for _, figures := range trials {
			values = append(values, figures[i].Value)
		}
		slices.Sort(values)
		median := (values[(len(values)-1)/2] + values[len(values)/2]) / 2
		verdict, met := f.Target.judge(median)
		if !met {
			misses = errors.Join(misses, fmt.Errorf("%s: %s: %.2f, and the target is %s", scenario, f.Name, median, verdict))
			verdict += ": MISSED"
		}
		results = append(results, result{name: f.Name, verdict: verdict, median: median, least: values[0], most: slices.Max(values)})
	}
	fmt.Fprintf(out, "\n%s\n", scenario)
	return errors.Join(misses, resultTable.Write(out, results))
}

func machine() string {
	processor := runtime.GOARCH
	if proc, err := procfs.NewDefaultFS(); err == nil {
		if cpus, _ := proc.CPUInfo(); len(cpus) > 0 {
			processor = cpus[0].ModelName
		}
	}
	var system unix.Utsname
	_ = unix.Uname(&system)
	layout := "hybrid cgroups"
	if lab.V2() {
		layout = "cgroup v2"
	}
	return fmt.Sprintf("%s, %d CPUs, Linux %s, %s", processor, runtime.NumCPU(), unix.ByteSliceToString(system.Release[:]), layout)
}
