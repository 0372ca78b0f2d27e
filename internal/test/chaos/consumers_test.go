package chaos

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/usagebus/usagebus/consumer/history"
	"github.com/usagebus/usagebus/internal/platform/bus"
	"github.com/usagebus/usagebus/internal/test/lab"
)

// consumerKind is how to run a consumer, and how to judge what it writes.
type consumerKind struct {
	program string
	// output is its file or folder in the data folder.
	output string
	// args make it write to a path.
	args func(path string) []string
	// reached returns the time up to which the output at a path goes.
	reached func(path string) time.Time
	compare func(t testing.TB, livePath, replayedPath string, run *outcome)
}

var consumers = []consumerKind{sharesConsumer, logConsumer, alertsConsumer}

// outcome is what happened to a consumer.
type outcome struct {
	nodes []*node
	// faultsEnded is when the last storm was over. Each node has delivered, and each consumer read, well past it.
	faultsEnded time.Time
	// settling is around each reconnect or gap in the stream, when a live consumer
	// gives nodes longer than a replay does before they are silent.
	settling spans
	// stateLost is around each loss of the log's checkpoint.
	stateLost spans
}

func lossesOfState(faults []*fault) (all spans) {
	// The log may have been this far behind when the fault began.
	const lag = 2 * longFault
	for _, f := range faults {
		if f.kind == lostCheckpoint || f.kind == damagedCheckpoint {
			all = append(all, span{f.began.Add(-lag), f.ended})
		}
	}
	return all
}

// reader is a running consumer.
type reader struct {
	*daemon
	kind consumerKind
	site *site
}

func (s *site) newReader(kind consumerKind, flags ...string) *reader {
	d := s.client(kind.program, kind.program, lab.LastingAddress(s.t), func(dataDir string) []string {
		return append(kind.args(filepath.Join(dataDir, kind.output)), flags...)
	})
	return &reader{daemon: d, kind: kind, site: s}
}

func (r *reader) path() string { return filepath.Join(r.folder.path, r.kind.output) }

func (r *reader) awaitOutput(after time.Time) {
	r.t.Helper()
	lab.Poll(r.t, r.name+" to catch up", func() bool { return r.kind.reached(r.path()).After(after) })
}

// replay returns the path of what the consumer makes of the whole stream, undisturbed.
func (r *reader) replay() string {
	again := r.site.newReader(r.kind, "--since=24h")
	again.start()
	if p := again.process.Load(); p.Wait() != 0 {
		r.t.Fatalf("the replay failed: %s", p.Stderr())
	}
	return again.path()
}

func textOf(path string) string {
	text, _ := os.ReadFile(path) // empty until it is made
	return string(text)
}

func lastLine(text string) string {
	whole := text[:max(0, strings.LastIndexByte(text, '\n'))]
	return whole[strings.LastIndexByte(whole, '\n')+1:]
}

// parseLines fails the test for a line that is torn.
func parseLines[Row any](t testing.TB, text string) (rows []Row) {
	for line := range strings.Lines(text) {
		var row Row
		if err := json.Unmarshal([]byte(line), &row); err != nil || !strings.HasSuffix(line, "\n") {
			t.Errorf("a torn line: %q", line)
			continue
		}
		rows = append(rows, row)
	}
	return rows
}

type span struct{ from, to time.Time }

// orUntilNow gives an end to a span that has none yet.
func (s span) orUntilNow() span {
	if s.to.IsZero() {
		s.to = time.Now()
	}
	return s
}

type spans []span

// near reports whether a time is within a margin of any span.
func (all spans) near(t time.Time, margin time.Duration) bool {
	return all.overlap(span{t, t}, margin)
}

// overlap reports whether any span comes within a margin of another.
func (all spans) overlap(other span, margin time.Duration) bool {
	return slices.ContainsFunc(all, func(s span) bool { return s.from.Before(other.to.Add(margin)) && other.from.Before(s.to.Add(margin)) })
}

func (r *reader) settling(faults []*fault) (all spans) {
	const settle = bus.MaxReconnectDelay + history.MissedTicks*interval
	for _, gap := range r.site.gaps {
		all = append(all, span{gap.from, gap.to.Add(settle)})
	}
	for _, f := range faults {
		onBroker, onReader := slices.Contains(r.site.brokers, f.target), f.target == r.daemon
		if onBroker || onReader && f.kind != killed {
			all = append(all, span{f.began, f.ended.Add(bus.MaxReconnectDelay + settle)})
		}
	}
	return all
}
