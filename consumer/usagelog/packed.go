package usagelog

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/usagebus/usagebus/schema"
)

// counters gives each counter a slot.
var counters = slices.DeleteFunc(
	slices.Collect(schema.Fields(schema.InNode|schema.InContainer|schema.InEvent)),
	func(f schema.Field) bool { return !f.IsCounter() })

func counterNames() (names []string) {
	for _, field := range counters {
		names = append(names, field.String())
	}
	return names
}

// rises has, for each slot, one more than what its counter rose by, and 0 if that is unknown.
// Raise its length when the table of fields outgrows it.
type rises [32]int64

func (r *rises) add(slot int, rise int64) { r[slot] = min(max(r[slot], 1)+rise, 1<<62) }

func (r *rises) all() iter.Seq2[int, int64] {
	return func(yield func(int, int64) bool) {
		for slot, held := range r {
			if held > 0 && !yield(slot, held-1) {
				return
			}
		}
	}
}

// packed is a [usage] in half the memory, for those that change once a window at most. It is a [savedUsage] as msgpack.
type packed []byte

func (l *Machine) unpack(p packed) usage {
	if len(p) == 0 {
		return usage{}
	}
	var saved savedUsage
	if err := msgpack.Unmarshal(p, &saved); err != nil {
		l.err = errors.Join(l.err, fmt.Errorf("the log's state is damaged: %w", err))
	}
	return saved.restore()
}

func pack(u *usage) packed {
	var data bytes.Buffer
	encoder := msgpack.GetEncoder()
	defer msgpack.PutEncoder(encoder)
	encoder.Reset(&data)
	encoder.UseCompactInts(true)
	encoder.UseCompactFloats(true)
	saved := u.save()
	_ = encoder.Encode(&saved) // numbers always encode
	return bytes.Clone(data.Bytes())
}

func (l *Machine) addTo(p *packed, more *usage) {
	sum := l.unpack(*p)
	sum.merge(more)
	*p = pack(&sum)
}

// adoptCounters moves restored rises from the slots that they were saved in to this
// program's, so that the state outlives changes to the table of fields.
func (l *Machine) adoptCounters(saved []string) {
	names := counterNames()
	if slices.Equal(saved, names) {
		return
	}
	moved := func(u usage) *usage {
		was := u.Rise
		u.Rise = rises{}
		for from, name := range saved[:min(len(saved), len(was))] {
			if to := slices.Index(names, name); to >= 0 {
				u.Rise[to] = was[from]
			}
		}
		return &u
	}
	for _, n := range l.state.Nodes {
		for _, s := range append(slices.Clip(n.Series), &n.Own) {
			s.Window = *moved(s.Window)
			s.Hour.Usage = pack(moved(l.unpack(s.Hour.Usage)))
			s.Day.Usage = pack(moved(l.unpack(s.Day.Usage)))
		}
	}
}
