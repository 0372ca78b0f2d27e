// Package notify takes alerts to where people see them: a file, NATS, Alertmanager and webhooks.
//
// A file gets every change. The other outputs get only news: each has a ledger
// of what it was told is firing, and whenever the consumer reaches the present
// the ledger is reconciled with what is firing then.
package notify

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/usagebus/usagebus/consumer"
	"github.com/usagebus/usagebus/consumer/alerts"
	"github.com/usagebus/usagebus/schema"
)

const (
	// lastStretch is how much of a backlog can remain when the clock is no longer behind.
	lastStretch = 2 * time.Second
	// A consumer that reads at under twice the stream's pace for a whole trial is overloaded, not catching up.
	paceTrial = 10 * time.Second
)

// Notifier is the sink of the alerts machine. It needs the clock, so it is
// also a [consumer.Part] of the program.
type Notifier struct {
	lines    *lines
	senders  []*sender
	watch    *watch
	takeover *takeover
	env      *consumer.Env

	firing           map[string]*schema.Alert // by fingerprint
	complete         bool                     // firing has those from before the start too
	needsReconciling bool                     // CaughtUp has come since the outputs were last reconciled
	live             bool
	liveAt           time.Time // when the backlog will be over, or zero while that is not in sight
	trial            pace
}

func newNotifier(env *consumer.Env) *Notifier {
	return &Notifier{
		env: env, firing: map[string]*schema.Alert{},
		watch: newWatch(env, filepath.Join(env.Dir, "consumers.msgpack")), takeover: &takeover{env: env, stop: func() {}},
	}
}

// WatchConsumers implements [alerts.ConsumerWatcher]. A replay watches nobody.
func (n *Notifier) WatchConsumers(set *alerts.Rules) error {
	if n.env.Replay {
		return nil
	}
	n.takeover.rules.Store(set)
	return n.watch.use(set)
}

// OwnStatus implements [consumer.StatusWatcher].
func (n *Notifier) OwnStatus(status *schema.Status) { n.watch.observeOwn(status) }

// Changed writes a change to the file, and queues it for each output to which it is news.
func (n *Notifier) Changed(alert *schema.Alert, clock consumer.Clock) error {
	if alert.State == schema.Firing {
		n.firing[alert.Fingerprint] = alert
	} else {
		delete(n.firing, alert.Fingerprint)
	}
	if !clock.Behind {
		n.env.SaveSoon()
	}
	// One node's backlog is behind while the consumer is not.
	news := n.live && !clock.Behind
	for _, s := range n.senders {
		s.change(func(l *ledger) { l.take(alert, news) })
	}
	return n.lines.write(alert)
}

// CaughtUp takes all that is firing.
func (n *Notifier) CaughtUp(firing []*schema.Alert) error {
	clear(n.firing)
	for _, alert := range firing {
		n.firing[alert.Fingerprint] = alert
	}
	n.complete, n.needsReconciling = true, true
	return nil
}

// Advance notices when the consumer leaves the present, and when it is back.
//
// The notifier is behind, catching up, or live. While it is behind, no change is news. Once the clock is no longer
// behind, it is catching up until liveAt, since a little backlog may remain. Then it reconciles each output with
// what is firing, and is live. A consumer that never catches up is reconciled after each trial of its pace.
func (n *Notifier) Advance(clock consumer.Clock) (time.Time, error) {
	defer func() { n.takeover.live.Store(n.live) }()
	switch {
	case clock.Behind:
		n.live, n.liveAt = false, time.Time{}
	case n.live && n.needsReconciling:
		return time.Time{}, n.reconcile(clock.Now)
	case n.live:
		return time.Time{}, nil
	case n.liveAt.IsZero() || n.liveAt.Sub(clock.Now) > lastStretch:
		n.liveAt = clock.Now.Add(lastStretch)
	case !clock.Now.Before(n.liveAt):
		n.live, n.liveAt, n.trial = true, time.Time{}, pace{}
		return time.Time{}, n.reconcile(clock.Now)
	}
	if len(n.senders) > 0 && n.trial.isSlow(clock.Now) {
		return n.liveAt, n.reconcile(clock.Now)
	}
	return n.liveAt, nil
}

// reconcile tells each output how what is firing differs from what it believes.
func (n *Notifier) reconcile(now time.Time) error {
	firing := inOrder(n.firing)
	n.needsReconciling = false
	for _, s := range n.senders {
		s.change(func(l *ledger) {
			if n.complete {
				l.closeAllBut(n.firing, now)
			}
			l.openAll(firing)
		})
		s.release()
	}
	return n.lines.closeKept(n.firing, n.watch.owesFile, now)
}

// Finish gives the outputs a moment to take what waits, and saves the rest for the next start.
func (n *Notifier) Finish(consumer.Clock) error {
	n.takeover.stop()
	n.watch.stop()
	var stopping sync.WaitGroup
	for _, s := range slices.Concat(n.senders, n.watch.senders) {
		stopping.Go(s.stop)
	}
	stopping.Wait()
	return n.writeWatched()
}

// Name is the key of a state that has only the file's ledger, since the others are saved as they change.
func (*Notifier) Name() string { return "notify" }

// pace compares the stream's time with ours.
type pace struct{ streamFrom, from, last time.Time }

// isSlow reports whether a trial has just ended in failure.
func (p *pace) isSlow(streamNow time.Time) bool {
	now := time.Now()
	if p.from.IsZero() {
		*p = pace{streamNow, now, now}
	}
	taken, paused := now.Sub(p.from), now.Sub(p.last) > paceTrial/2
	p.last = now
	if !paused && taken < paceTrial {
		return false
	}
	read := streamNow.Sub(p.streamFrom)
	p.streamFrom, p.from = streamNow, now
	// A wait for the broker says nothing of our pace, unless ticks are that far apart.
	return read < 2*taken && (!paused || read > taken/2)
}

func inOrder(alerts map[string]*schema.Alert) []*schema.Alert {
	return slices.SortedFunc(maps.Values(alerts), byTime)
}

func byTime(a, b *schema.Alert) int {
	return cmp.Or(cmp.Compare(a.TimeUS, b.TimeUS), cmp.Compare(a.Fingerprint, b.Fingerprint))
}

// ended returns the resolution of an alert that the machine has forgotten.
func ended(firing *schema.Alert, now time.Time) *schema.Alert {
	resolved := *firing
	resolved.State, resolved.TimeUS = schema.Resolved, max(now.UnixMicro(), firing.TimeUS)
	return &resolved
}
