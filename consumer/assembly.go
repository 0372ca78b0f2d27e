package consumer

import (
	"cmp"
	"slices"
	"time"

	"github.com/usagebus/usagebus/schema"
)

// assembly gathers one tick. Each place in a tick keeps its buffer, and mostly
// holds the same container as last time, so decoding reuses its strings.
type assembly struct {
	buffers []*schema.Message // the first held of them are the tick so far, by seq
	held    int
	bytes   int             // that they count for against [MaxHeldBytes]
	beat    *schema.Message // the heartbeat, once it is held
	age     time.Duration   // and its age
}

// spare returns the buffer to decode the next message into.
func (a *assembly) spare() *schema.Message {
	if a.held == len(a.buffers) {
		a.buffers = append(a.buffers, new(schema.Message))
	}
	return a.buffers[a.held]
}

func (a *assembly) find(seq int64) (int, bool) {
	return slices.BinarySearchFunc(a.buffers[:a.held], seq,
		func(held *schema.Message, seq int64) int { return cmp.Compare(held.Seq, seq) })
}

// keep adds the message in the spare buffer, and reports false if it is held already.
func (a *assembly) keep(age time.Duration) bool {
	m := a.buffers[a.held]
	if a.held > 0 && m.Seq <= a.buffers[a.held-1].Seq {
		at, found := a.find(m.Seq)
		if found {
			if a.buffers[at] == a.beat {
				a.age = age // it was sent again, later
			}
			return false
		}
		copy(a.buffers[at+1:], a.buffers[at:a.held])
		a.buffers[at] = m
	}
	a.held++
	if m.Type == schema.TypeNode {
		a.beat, a.age = m, age
	}
	return true
}

// take returns the tick if it is whole, without any strays around it, and starts on the next.
func (a *assembly) take() (heartbeat *schema.Message, rest []*schema.Message) {
	if a.beat == nil || a.beat.Messages > int64(a.held) {
		return nil, nil
	}
	last, _ := a.find(a.beat.Seq)
	first := last + 1 - int(a.beat.Messages)
	if first < 0 || a.buffers[first].Seq != a.beat.Seq-a.beat.Messages+1 {
		return nil, nil
	}
	if len(a.buffers) > 2*a.held+16 {
		a.buffers = slices.Clone(a.buffers[:a.held])
	}
	heartbeat, a.beat, a.held = a.beat, nil, 0
	return heartbeat, a.buffers[first:last]
}
