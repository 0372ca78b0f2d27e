package chaos

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/usagebus/usagebus/consumer/history"
	"github.com/usagebus/usagebus/internal/bus"
	"github.com/usagebus/usagebus/internal/lab"
)

// consumerKind is how to run a consumer, and how to judge what it writes.
type consumerKind struct {
	program string
	// args make it write to a file.
	args func(file string) []string
	// reached returns the time up to which an output goes.
	reached func(output string) time.Time
	compare func(t testing.TB, live, replayed string, e excuses)
}

var consumers = []consumerKind{sharesConsumer}

// reader is a running consumer.
type reader struct {
	*daemon
	kind consumerKind
	site *site
	file string
}

func (s *site) newReader(kind consumerKind) *reader {
	file := filepath.Join(s.t.TempDir(), "live")
	return &reader{daemon: s.client(kind.program, kind.program, kind.args(file)...), kind: kind, site: s, file: file}
}

func (r *reader) output() string {
	text, _ := os.ReadFile(r.file) // empty until it is made
	return string(text)
}

func (r *reader) awaitOutput(after time.Time) {
	r.t.Helper()
	lab.Eventually(r.t, r.name+" to catch up", func() bool { return r.kind.reached(r.output()).After(after) })
}

// replay returns what the consumer makes of the whole stream, undisturbed.
func (r *reader) replay() string {
	again := r.site.newReader(r.kind)
	again.command = append(again.command, "--since=24h")
	again.start()
	if p := again.process.Load(); p.Wait() != 0 {
		r.t.Fatalf("the replay failed: %s", p.Stderr())
	}
	return again.output()
}

type span struct{ from, to time.Time }

type spans []span

// near reports whether a time is within a margin of any span.
func (all spans) near(t time.Time, margin time.Duration) bool {
	return slices.ContainsFunc(all, func(s span) bool { return t.After(s.from.Add(-margin)) && t.Before(s.to.Add(margin)) })
}

// excuses are the times at which a live consumer knew something else than a replay does.
type excuses struct {
	// blind is when messages were held up while it took itself for caught up, so that its clock closed ticks.
	blind spans
	// settling is after a reconnect or a gap in the stream, when nodes get longer before they are silent.
	settling spans
}

func (r *reader) excuses(faults []*fault) (e excuses) {
	const settle = bus.MaxReconnectDelay + history.MissedTicks*interval
	for _, gap := range r.site.gaps {
		e.settling = append(e.settling, span{gap.from, gap.to.Add(settle)})
	}
	for _, f := range faults {
		onBroker, onReader := slices.Contains(r.site.brokers, f.target), f.target == r.daemon
		if onBroker || onReader && (f.kind == silenced || f.kind == paused) {
			e.blind = append(e.blind, span{f.began, f.ended})
		}
		if onBroker || onReader && (f.kind == reset || f.lasts == longFault) {
			e.settling = append(e.settling, span{f.began, f.ended.Add(bus.MaxReconnectDelay + settle)})
		}
	}
	return e
}
