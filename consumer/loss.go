package consumer

import (
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/usagebus/usagebus/consumer/history"
)

// Loss is a stretch of the stream in which a feed could not apply every tick.
// The ticks that a node's own seq shows to be missing are in [history.Tick.Missed] instead.
type Loss struct {
	// Node is empty if the ticks may be any node's.
	Node string
	// From is zero if the loss is all that came before a first start.
	From, To time.Time
	// Refused says that the ticks were read, but were past a limit or from a second publisher
	// under one name. Otherwise they left the stream before they were read.
	Refused bool
}

// LossObserver is a [Machine] that must know what it was not given.
type LossObserver interface {
	ObserveLoss(Loss) error
}

// refusal is the last time that a sound message was skipped.
type refusal struct {
	at     time.Time
	reason error
}

func (f *Feed) tellLoss(loss Loss) (err error) {
	for _, m := range f.machines {
		if observer, ok := m.(LossObserver); ok {
			err = errors.Join(err, observer.ObserveLoss(loss))
		}
	}
	return err
}

// expire notes that messages which were stored between two times left the stream unread.
func (f *Feed) expire(messages uint64, from, to time.Time) error {
	f.stats.Gaps++
	f.stats.Expired += int64(messages)
	f.expiries.Do(func() { slog.Warn("messages left the stream before they were read", "messages", messages) })
	return f.tellLoss(Loss{From: from, To: to})
}

// refuse notes that a sound message is skipped. It returns [ErrSkipped], unless a machine fails.
func (f *Feed) refuse(d Delivery, node string, reason error) error {
	f.stats.Refused++
	f.refusal = refusal{d.Time, reason}
	taken := d.Time.Add(-d.Age)
	if err := f.tellLoss(Loss{Node: node, From: taken.Add(-f.interval), To: taken, Refused: true}); err != nil {
		return err
	}
	return fmt.Errorf("%w on %.300q: %w", ErrSkipped, d.Subject, reason)
}

// refusing returns why the feed has lately skipped sound messages, or nil if it has not.
func (f *Feed) refusing() error {
	if f.refusal.reason == nil || f.clock.Now.Sub(f.refusal.at) > max(warnEvery, history.MissedTicks*f.interval) {
		return nil
	}
	return fmt.Errorf("ticks are being skipped: %w", f.refusal.reason)
}
