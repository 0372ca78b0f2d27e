package consumer

import (
	"bytes"
	"fmt"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/usagebus/usagebus/consumer/history"
	"github.com/usagebus/usagebus/schema"
)

const feedVersion = 1

type versioned[State any] struct {
	Version int   `msgpack:"version"`
	State   State `msgpack:"state"`
}

// MarshalState returns state as msgpack, under a version. It is for [Machine.Save].
func MarshalState[State any](version int, state *State) ([]byte, error) {
	return marshalSized(version, state, 0)
}

// marshalSized starts with room for so many bytes, which spares a large state a copy at each doubling.
func marshalSized[State any](version int, state *State, size int) ([]byte, error) {
	out := bytes.NewBuffer(make([]byte, 0, size))
	err := msgpack.NewEncoder(out).Encode(versioned[*State]{version, state})
	return out.Bytes(), err
}

// UnmarshalState reads what [MarshalState] wrote, and refuses any other version.
func UnmarshalState[State any](data []byte, version int, state *State) error {
	var saved struct {
		Version int `msgpack:"version"`
	}
	if err := msgpack.Unmarshal(data, &saved); err != nil {
		return err
	}
	if saved.Version != version {
		return fmt.Errorf("the state has version %d, and this program reads version %d", saved.Version, version)
	}
	return msgpack.Unmarshal(data, &versioned[*State]{State: state})
}

type feedState struct {
	Clock    Clock             `msgpack:"clock"`
	Interval time.Duration     `msgpack:"interval"`
	History  *history.History  `msgpack:"history"`
	Partial  []partialTick     `msgpack:"partial"`
	Machines map[string][]byte `msgpack:"machines"`
}

type partialTick struct {
	Messages []*schema.Message `msgpack:"messages"`
	Age      time.Duration     `msgpack:"age"`
	Bytes    int               `msgpack:"bytes"`
}

// Save returns the state of the history and of every machine, with the ticks
// that are not yet whole, so it can be taken between any two messages.
func (f *Feed) Save() ([]byte, error) {
	state := feedState{Clock: f.clock, Interval: f.interval, History: &f.history, Machines: map[string][]byte{}}
	for _, s := range f.nodes {
		for _, a := range s.open {
			if a.held > 0 {
				state.Partial = append(state.Partial, partialTick{a.buffers[:a.held], a.age, a.bytes})
			}
		}
	}
	for _, m := range f.machines {
		saved, err := m.Save()
		if err != nil {
			return nil, fmt.Errorf("%s: %w", m.Name(), err)
		}
		state.Machines[m.Name()] = saved
	}
	data, err := marshalSized(feedVersion, &state, f.savedBytes+f.savedBytes/16)
	f.savedBytes = len(data)
	return data, err
}

// Restore gives a new feed what Save returned. A machine with no state there starts afresh.
func (f *Feed) Restore(data []byte) error {
	state := feedState{History: &f.history}
	if err := UnmarshalState(data, feedVersion, &state); err != nil {
		return err
	}
	f.clock, f.interval = state.Clock, state.Interval
	for _, p := range state.Partial {
		if len(p.Messages) == 0 {
			continue
		}
		a := &assembly{buffers: p.Messages, bytes: p.Bytes}
		for range p.Messages {
			a.keep(p.Age)
		}
		token := schema.Token(p.Messages[0].Node)
		if f.nodes[token] == nil {
			f.nodes[token] = &sender{heard: f.clock.Now}
		}
		f.nodes[token].open = append(f.nodes[token].open, a)
		f.heldBytes += a.bytes
	}
	for _, m := range f.machines {
		if saved, ok := state.Machines[m.Name()]; ok {
			if err := m.Restore(saved); err != nil {
				return fmt.Errorf("%s: %w", m.Name(), err)
			}
		}
	}
	return nil
}
