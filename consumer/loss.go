package consumer

import (
	"fmt"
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

// troubleLasts is how long a feed has trouble after it last skipped a sound message.
const troubleLasts = 10 * time.Second

// refusal is the last time that a sound message was skipped.
type refusal struct {
	at     time.Time
	reason error
}

func (f *Feed) tellLoss(loss Loss) error {
	return each(f.parts, func(o LossObserver) error { return o.ObserveLoss(loss) })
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

// Trouble returns why the feed has lately skipped sound messages, or nil if it has not.
func (f *Feed) Trouble() error {
	if f.refusal.reason == nil || f.clock.Now.Sub(f.refusal.at) > max(troubleLasts, history.MissedTicks*f.interval) {
		return nil
	}
	return fmt.Errorf("ticks are being skipped: %w", f.refusal.reason)
}
