package consumer

import (
	"cmp"
	"slices"
	"time"

	"github.com/usagebus/usagebus/schema"
)

// assembly gathers one node's tick. Each place in a tick keeps its buffer, and
// mostly holds the same container as last time, so decoding reuses its strings.
type assembly struct {
	buffers []*schema.Message // the first held of them are the tick so far, by seq
	held    int
	age     time.Duration // of the heartbeat
	heard   time.Time
}

// spare returns the buffer to decode the next message into.
func (a *assembly) spare() *schema.Message {
	if a.held == len(a.buffers) {
		a.buffers = append(a.buffers, new(schema.Message))
	}
	return a.buffers[a.held]
}

// abandon drops the messages that are held, but not the one in the spare buffer.
func (a *assembly) abandon() {
	a.buffers[0], a.buffers[a.held] = a.buffers[a.held], a.buffers[0]
	a.held = 0
}

// keep adds the message in the spare buffer, unless it is held already.
func (a *assembly) keep() {
	m := a.buffers[a.held]
	if a.held > 0 && m.Seq <= a.buffers[a.held-1].Seq {
		at, found := slices.BinarySearchFunc(a.buffers[:a.held], m.Seq,
			func(held *schema.Message, seq int64) int { return cmp.Compare(held.Seq, seq) })
		if found {
			return
		}
		copy(a.buffers[at+1:], a.buffers[at:a.held])
		a.buffers[at] = m
	}
	a.held++
}

// take returns the tick if it is whole, and starts on the next.
func (a *assembly) take() (heartbeat *schema.Message, rest []*schema.Message) {
	count := int64(a.held)
	last := a.buffers[count-1]
	if last.Type != schema.TypeNode || last.Messages != count || a.buffers[0].Seq != last.Seq-count+1 {
		return nil, nil
	}
	a.held = 0
	return last, a.buffers[:count-1]
}
