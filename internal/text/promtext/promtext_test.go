package promtext_test

import (
	"errors"
	"io"
	"math"
	"os"
	"strings"
	"testing"

	"github.com/usagebus/usagebus/internal/text/promtext"
)

var web = promtext.Labels(nil).With("name", "web")

func TestPage(t *testing.T) {
	var got strings.Builder
	var w promtext.Writer
	w.Reset(&got)
	w.Begin(promtext.Family{Name: "unused", Kind: promtext.Gauge})
	w.Begin(promtext.Family{Name: "up", Kind: promtext.Gauge, Help: "One \"\\\n."})
	w.Sample(nil, 12345678)
	w.Sample(promtext.Labels(nil).With("a", "\"\\\né").With("empty", "").With("b", "2"), math.Inf(1))
	for _, mode := range []string{"user", "system"} {
		w.Begin(promtext.Family{Name: "cpu_total", Kind: promtext.Counter, Help: mode, Constant: promtext.Labels(nil).With("mode", mode)})
		w.Sample(web, 0.25)
	}
	w.Sample(nil, math.NaN())
	const want = `# HELP up One "\\\n.
# TYPE up gauge
up 12345678
up{a="\"\\\né",b="2"} +Inf
# HELP cpu_total user
# TYPE cpu_total counter
cpu_total{mode="user",name="web"} 0.25
cpu_total{mode="system",name="web"} 0.25
cpu_total{mode="system"} NaN
`
	if err := w.Flush(); err != nil || got.String() != want {
		t.Errorf("got %v and\n%s", err, &got)
	}
}

func TestWriterIsReusedWithoutAllocating(t *testing.T) {
	const series = 20_000
	var w promtext.Writer
	page := func(out io.Writer) error {
		w.Reset(out)
		w.Begin(promtext.Family{Name: "up", Kind: promtext.Gauge, Help: "Up."})
		for range series {
			w.Sample(web, 1)
		}
		return w.Flush()
	}
	var unopened *os.File
	if err := page(unopened); !errors.Is(err, os.ErrInvalid) {
		t.Errorf("a failed write gave %v", err)
	}
	var got strings.Builder
	if err := page(&got); err != nil || got.String() != "# HELP up Up.\n# TYPE up gauge\n"+strings.Repeat("up{name=\"web\"} 1\n", series) {
		t.Errorf("got %v and %d bytes", err, got.Len())
	}
	if allocations := testing.AllocsPerRun(3, func() { _ = page(io.Discard) }); allocations > 0 {
		t.Errorf("a page takes %v allocations", allocations)
	}
}
