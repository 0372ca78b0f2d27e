// Package publishertest lets a test or a benchmark send ticks as a publisher does.
package publishertest

import (
	"iter"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/usagebus/usagebus/publisher/internal/outbox"
	"github.com/usagebus/usagebus/schema"
)

// Outbox is a publisher's real outbox, which sends each tick until the broker confirms it.
type Outbox struct{ box *outbox.Outbox }

// OpenOutbox starts an outbox that keeps late ticks in memory for a minute, and then in dir.
func OpenOutbox(dir string, conn *nats.Conn) Outbox {
	return Outbox{outbox.Open(outbox.Config{Dir: dir, LimitBytes: 64 << 20, Interval: time.Minute, Conn: conn})}
}

// Put takes a tick's messages, the heartbeat last.
func (o Outbox) Put(messages iter.Seq[*schema.Message]) { o.box.Put(messages) }

// Confirmed returns how many ticks the broker has confirmed.
func (o Outbox) Confirmed() int { return int(o.box.Stats().Confirmed) }
