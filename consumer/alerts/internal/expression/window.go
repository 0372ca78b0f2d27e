package expression

import (
	"fmt"
	"slices"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/usagebus/usagebus/consumer/meter"
)

// The limits of windows. Each takes memory for every subject.
const (
	MinWindow  = time.Second
	MaxWindow  = 7 * 24 * time.Hour
	MaxWindows = 64 // different ones in a scope
)

// sampler gives a value, and for how long it held.
type sampler = func(*Input) (float64, time.Duration)

type windowSpec struct {
	text   string
	width  time.Duration
	sample sampler
	open   func(width time.Duration) window
	// sums says that zeros add nothing, so a subject needs no window until it has more.
	sums bool
}

// Windows are those that a scope's conditions use. Conditions share one that they have in common.
type Windows struct{ specs []*windowSpec }

// Memory is what one subject keeps for its scope's [Windows]. The zero value is ready.
type Memory []window

func (w *Windows) add(spec *windowSpec) (number, error) {
	at := slices.IndexFunc(w.specs, func(s *windowSpec) bool { return s.text == spec.text })
	if at < 0 {
		at = len(w.specs)
		if at == MaxWindows {
			return nil, fmt.Errorf("the rules of one scope are over the limit of %d different windows", MaxWindows)
		}
		w.specs = append(w.specs, spec)
	}
	return func(in *Input) float64 { return in.windows[at] }, nil
}

// Widest returns how far back the windows look.
func (w *Windows) Widest() (widest time.Duration) {
	for _, spec := range w.specs {
		widest = max(widest, spec.width)
	}
	return widest
}

// Observe adds an input to its subject's memory, and gives it each window's
// measure. That is absent while the value it measures is.
func (w *Windows) Observe(in *Input, memory *Memory) {
	in.windows = in.windows[:0]
	for i, spec := range w.specs { // an inner window comes before the one that reads it
		value, span := spec.sample(in)
		opened := i < len(*memory) && (*memory)[i] != nil
		if !IsAbsent(value) && (opened || value != 0 || !spec.sums) {
			if !opened {
				w.open(i, memory)
			}
			value = (*memory)[i].observe(value, span, in.Time)
		}
		in.windows = append(in.windows, value)
	}
}

// Skip stands for Observe when there is no sample.
func (w *Windows) Skip(in *Input) {
	in.windows = in.windows[:0]
	for range w.specs {
		in.windows = append(in.windows, Absent)
	}
}

func (w *Windows) open(i int, memory *Memory) window {
	if *memory == nil {
		*memory = make(Memory, len(w.specs))
	}
	(*memory)[i] = w.specs[i].open(w.specs[i].width)
	return (*memory)[i]
}

type window interface {
	// observe adds a value, and returns the measure.
	observe(value float64, span time.Duration, at time.Time) float64
	save(*msgpack.Encoder) error
	restore([]byte) error
}

// kind is what all the windows of one function share.
type kind[M any, P meter.Meter[M], Saved any] struct {
	measure func(P) (float64, bool)
	format  partFormat[M, Saved]
}

// sliding keeps the sum of a window's parts, so that a tick adds to two meters and merges none.
type sliding[M any, P meter.Meter[M], Saved any] struct {
	window meter.Sliding[M, P]
	whole  M
	kind   *kind[M, P, Saved]
}

func opener[M any, P meter.Meter[M], Saved any](measure func(P) (float64, bool), format partFormat[M, Saved]) func(time.Duration) window {
	shared := &kind[M, P, Saved]{measure: measure, format: format}
	return func(width time.Duration) window {
		return &sliding[M, P, Saved]{window: meter.Sliding[M, P]{Width: width}, kind: shared}
	}
}

func (s *sliding[M, P, Saved]) observe(value float64, span time.Duration, at time.Time) float64 {
	latest := s.window.Latest
	s.window.Add(value, span, at)
	if s.window.Latest == latest {
		P(&s.whole).Add(value, min(span, s.window.Width))
	} else {
		var none M
		s.whole = none
		for i := range s.window.Parts {
			P(&s.whole).Merge(&s.window.Parts[i])
		}
	}
	if measure, known := s.kind.measure(&s.whole); known {
		return measure
	}
	return Absent
}
