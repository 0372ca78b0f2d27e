package notify

import (
	"errors"
	"time"

	"github.com/usagebus/usagebus/internal/platform/stored"
	"github.com/usagebus/usagebus/schema"
)

var ledgerFormat stored.Format[savedLedger]

type savedLedger struct {
	Open  map[string]savedNotice `msgpack:"open"` // by fingerprint
	Queue []savedChange          `msgpack:"queue"`
	Saved time.Time              `msgpack:"saved"`
}

type savedNotice struct {
	Alert   *schema.Alert `msgpack:"alert"`
	Receipt savedReceipt  `msgpack:"receipt"`
}

type savedReceipt struct {
	At     time.Time `msgpack:"at"`
	Stream time.Time `msgpack:"stream"`
	Seq    uint64    `msgpack:"seq"`
}

type savedChange struct {
	Alert *schema.Alert `msgpack:"alert"`
	Tried bool          `msgpack:"tried"`
}

// snapshot returns a copy that shares only the alerts, which never change.
func (l *ledger) snapshot(now time.Time) *savedLedger {
	saved := &savedLedger{Open: make(map[string]savedNotice, len(l.Open)), Saved: now}
	for fingerprint, n := range l.Open {
		saved.Open[fingerprint] = savedNotice{n.Alert, savedReceipt(n.Receipt)}
	}
	for _, q := range l.Queue {
		saved.Queue = append(saved.Queue, savedChange(q))
	}
	return saved
}

var errDamagedAlert = errors.New("an alert in it is missing or damaged")

// restore replaces the ledger with a saved one, or leaves it as it is.
func (l *ledger) restore(data []byte) error {
	saved, err := ledgerFormat.Unmarshal(data)
	if err != nil {
		return err
	}
	restored := newLedger()
	restored.Saved = saved.Saved
	for fingerprint, n := range saved.Open {
		if !isSound(n.Alert) || n.Alert.Fingerprint != fingerprint {
			return errDamagedAlert
		}
		restored.Open[fingerprint] = notice{n.Alert, receipt(n.Receipt)}
	}
	for _, q := range saved.Queue {
		if !isSound(q.Alert) {
			return errDamagedAlert
		}
		restored.Queue = append(restored.Queue, queued(q))
	}
	*l = restored
	return nil
}

// isSound is false for an alert that could never be sent, and so would block its queue for good.
func isSound(a *schema.Alert) bool {
	if a == nil || a.Alert == "" || len(a.Alert) > schema.MaxNameBytes {
		return false
	}
	const maxTimeUS = 1 << 53
	return (a.State == schema.Firing || a.State == schema.Resolved) && min(a.FiredUS, a.TimeUS) >= 0 && max(a.FiredUS, a.TimeUS) < maxTimeUS
}
