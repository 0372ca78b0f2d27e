package top

import (
	"cmp"
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/usagebus/usagebus/consumer/history"
	"github.com/usagebus/usagebus/internal/view/fleet"
)

// warningLife is how long a warning stays on the screen.
const warningLife = 12 * time.Second

// health says whether the screen can be believed. It goes by when ticks
// arrive, so this machine's clock need not agree with the fleet's.
type health struct {
	connected, catchingUp bool
	now                   time.Time
	newest, heard         time.Time // the last tick's time, and when it was first seen
}

func (h *health) observe(v *fleet.View, connected bool, now time.Time) {
	h.connected, h.catchingUp, h.now = connected, v.CatchingUp, now
	if !v.Time.Equal(h.newest) {
		h.newest, h.heard = v.Time, now
	}
}

// state is a badge, and a sentence if it needs one.
type state struct {
	badge string
	look  style
	says  string
	stale bool
}

func (m *model) state() state {
	h, s := &m.health, &m.snapshot
	since := h.newest.Format(time.TimeOnly) + ", " + seconds(max(h.now.Sub(h.heard), h.now.Sub(h.newest)).Seconds()) + " ago"
	allSilent := len(s.nodes) == s.silent
	switch {
	case !h.connected && h.newest.IsZero():
		return state{" NO BROKER ", alarm, "The broker is out of reach; trying again.", true}
	case !h.connected:
		return state{" NO BROKER ", alarm, "The broker is out of reach. The last data is from " + since + ".", true}
	case m.paused:
		return state{badge: " PAUSED ", look: caution}
	case h.newest.IsZero():
		return state{badge: " WAITING ", look: caution}
	case h.catchingUp:
		return state{badge: " CATCHING UP ", look: caution}
	case allSilent || h.now.Sub(h.heard) > history.MissedTicks*max(s.interval, time.Second):
		return state{" STALE ", alarm, "No node has been heard since " + since + ".", true}
	}
	return state{badge: "● live", look: good}
}

// Warnings is a log handler that keeps the last warning for the screen, where a log would scribble.
type Warnings struct{ latest atomic.Pointer[warningAt] }

type warningAt struct {
	time time.Time
	text string
}

// Enabled implements [slog.Handler].
func (w *Warnings) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelInfo }

// WithAttrs implements [slog.Handler]. A line has no room for them.
func (w *Warnings) WithAttrs([]slog.Attr) slog.Handler { return w }

// WithGroup implements [slog.Handler].
func (w *Warnings) WithGroup(string) slog.Handler { return w }

// Handle implements [slog.Handler]. News that is no warning, such as a reconnect, ends the last one.
func (w *Warnings) Handle(_ context.Context, record slog.Record) error {
	if record.Level < slog.LevelWarn {
		w.latest.Store(nil)
		return nil
	}
	text := record.Message
	record.Attrs(func(attr slog.Attr) bool {
		text += ": " + attr.Value.String()
		return false
	})
	w.latest.Store(&warningAt{record.Time, text})
	return nil
}

// last returns the last warning, which is empty if there is none.
func (w *Warnings) last() warningAt { return *cmp.Or(w.latest.Load(), new(warningAt)) }
