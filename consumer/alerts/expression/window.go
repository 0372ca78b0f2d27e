package expression

import (
	"bytes"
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
		if at = len(w.specs); at == MaxWindows {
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

// Names identifies the windows, for [Windows.Restore].
func (w *Windows) Names() []string {
	names := make([]string, len(w.specs))
	for i, spec := range w.specs {
		names[i] = spec.text
	}
	return names
}

// MarshalMsgpack writes the windows in order, without field names: there are many parts to each.
func (m Memory) MarshalMsgpack() ([]byte, error) {
	var saved bytes.Buffer
	encoder := msgpack.GetEncoder()
	defer msgpack.PutEncoder(encoder)
	encoder.Reset(&saved)
	encoder.UseArrayEncodedStructs(true)
	encoder.UseCompactFloats(true)
	err := encoder.Encode([]window(m))
	return saved.Bytes(), err
}

// UnmarshalMsgpack holds the windows as they were saved, until [Windows.Restore] says what each is.
func (m *Memory) UnmarshalMsgpack(data []byte) error {
	var saved []msgpack.RawMessage
	err := msgpack.Unmarshal(data, &saved)
	*m = make(Memory, len(saved))
	for i, raw := range saved {
		if len(raw) > 1 { // and so not nil
			(*m)[i] = savedWindow{raw: raw}
		}
	}
	return err
}

type savedWindow struct {
	window
	raw []byte
}

// Restore fits a memory that was saved under windows of the given names to these.
func (w *Windows) Restore(memory *Memory, names []string) error {
	old := *memory
	*memory = nil
	for i, spec := range w.specs {
		if at := slices.Index(names, spec.text); at >= 0 && at < len(old) && old[at] != nil {
			if err := msgpack.Unmarshal(old[at].(savedWindow).raw, w.open(i, memory)); err != nil {
				return err
			}
		}
	}
	return nil
}

type window interface {
	// observe adds a value, and returns the measure.
	observe(value float64, span time.Duration, at time.Time) float64
}

// sliding keeps the sum of a window's parts, so that a tick adds to two meters and merges none.
type sliding[M any, P meter.Meter[M]] struct {
	Window meter.Sliding[M, P]
	Whole  M

	measure func(P) (float64, bool)
}

func opener[M any, P meter.Meter[M]](measure func(P) (float64, bool)) func(time.Duration) window {
	return func(width time.Duration) window {
		return &sliding[M, P]{Window: meter.Sliding[M, P]{Width: width}, measure: measure}
	}
}

func (s *sliding[M, P]) observe(value float64, span time.Duration, at time.Time) float64 {
	latest := s.Window.Latest
	if s.Window.Add(value, span, at); s.Window.Latest == latest {
		P(&s.Whole).Add(value, min(span, s.Window.Width))
	} else {
		var none M
		s.Whole = none
		for i := range s.Window.Parts {
			P(&s.Whole).Merge(&s.Window.Parts[i])
		}
	}
	if measure, known := s.measure(&s.Whole); known {
		return measure
	}
	return Absent
}
