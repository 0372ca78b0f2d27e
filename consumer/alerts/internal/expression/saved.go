package expression

import (
	"bytes"
	"slices"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/usagebus/usagebus/consumer/meter"
)

// A saved memory is an array with a savedWindow, or nil, for each of its scope's windows. It is part
// of the state of alerts, and has that version. Its structs are arrays too, as there are many parts to each.
type savedWindow[Part any] struct {
	Window savedSliding[Part]
	Whole  Part
}

const savedParts = 17

// This stops compiling if a working window gets another number of parts.
var _ [savedParts]meter.Max = meter.Sliding[meter.Max, *meter.Max]{}.Parts

type savedSliding[Part any] struct {
	Width  time.Duration
	Parts  [savedParts]Part
	Latest int64
}

// The parts, by the function that the window is for.
type (
	savedExtreme struct { // min and max
		Value float64
		Known bool
	}
	savedSum       struct{ Sum, Seconds float64 }           // avg, rate, increase and count
	savedDeviation struct{ Seconds, Mean, Squares float64 } // stddev
	savedSketch    []byte                                   // quantile
)

// partFormat copies a meter M to and from its saved type.
type partFormat[M, Saved any] struct {
	save    func(*M) Saved
	restore func(*M, Saved) error
}

var (
	minFormat = partFormat[meter.Min, savedExtreme]{
		save: func(m *meter.Min) savedExtreme { return savedExtreme{m.Lowest, m.Known} },
		restore: func(m *meter.Min, s savedExtreme) error {
			m.Lowest, m.Known = s.Value, s.Known
			return nil
		},
	}
	maxFormat = partFormat[meter.Max, savedExtreme]{
		save: func(m *meter.Max) savedExtreme { return savedExtreme{m.Highest, m.Known} },
		restore: func(m *meter.Max, s savedExtreme) error {
			m.Highest, m.Known = s.Value, s.Known
			return nil
		},
	}
	integralFormat = partFormat[meter.Integral, savedSum]{
		save: func(m *meter.Integral) savedSum { return savedSum{m.Sum, m.Seconds} },
		restore: func(m *meter.Integral, s savedSum) error {
			m.Sum, m.Seconds = s.Sum, s.Seconds
			return nil
		},
	}
	averageFormat = partFormat[meter.Average, savedSum]{
		save:    func(m *meter.Average) savedSum { return integralFormat.save(&m.Integral) },
		restore: func(m *meter.Average, s savedSum) error { return integralFormat.restore(&m.Integral, s) },
	}
	deviationFormat = partFormat[meter.Deviation, savedDeviation]{
		save: func(m *meter.Deviation) savedDeviation { return savedDeviation{m.Seconds, m.Mean, m.Squares} },
		restore: func(m *meter.Deviation, s savedDeviation) error {
			m.Seconds, m.Mean, m.Squares = s.Seconds, s.Mean, s.Squares
			return nil
		},
	}
	quantilesFormat = partFormat[meter.Quantiles, savedSketch]{
		save: func(m *meter.Quantiles) savedSketch {
			sketch, _ := m.MarshalBinary() // it never fails
			return sketch
		},
		restore: func(m *meter.Quantiles, s savedSketch) error { return m.UnmarshalBinary(s) },
	}
)

func (s *sliding[M, P, Saved]) save(to *msgpack.Encoder) error {
	saved := new(savedWindow[Saved])
	saved.Window.Width, saved.Window.Latest = s.window.Width, s.window.Latest
	for i := range s.window.Parts {
		saved.Window.Parts[i] = s.kind.format.save(&s.window.Parts[i])
	}
	saved.Whole = s.kind.format.save(&s.whole)
	return to.Encode(saved)
}

func (s *sliding[M, P, Saved]) restore(data []byte) error {
	var saved savedWindow[Saved]
	if err := msgpack.Unmarshal(data, &saved); err != nil {
		return err
	}
	s.window.Latest = saved.Window.Latest
	for i, part := range saved.Window.Parts {
		if err := s.kind.format.restore(&s.window.Parts[i], part); err != nil {
			return err
		}
	}
	return s.kind.format.restore(&s.whole, saved.Whole)
}

// Saver turns memories into msgpack. The zero value is ready.
type Saver struct {
	buffer  bytes.Buffer
	encoder *msgpack.Encoder
	err     error
}

// Save returns nothing for a memory with no windows.
func (s *Saver) Save(memory Memory) msgpack.RawMessage {
	if len(memory) == 0 || s.err != nil {
		return nil
	}
	if s.encoder == nil {
		s.encoder = msgpack.NewEncoder(&s.buffer)
		s.encoder.UseArrayEncodedStructs(true)
		s.encoder.UseCompactFloats(true)
	}
	s.buffer.Reset()
	s.err = s.encode(memory)
	return bytes.Clone(s.buffer.Bytes())
}

// Err returns the first error of Save.
func (s *Saver) Err() error { return s.err }

func (s *Saver) encode(memory Memory) error {
	err := s.encoder.EncodeArrayLen(len(memory))
	for _, w := range memory {
		switch {
		case err != nil:
		case w == nil:
			err = s.encoder.EncodeNil()
		default:
			err = w.save(s.encoder)
		}
	}
	return err
}

// Names identifies the windows, for [Windows.Restore].
func (w *Windows) Names() []string {
	names := make([]string, len(w.specs))
	for i, spec := range w.specs {
		names[i] = spec.text
	}
	return names
}

// Restore fits a memory that was saved under windows of the given names to these.
func (w *Windows) Restore(data msgpack.RawMessage, names []string) (memory Memory, err error) {
	if len(data) == 0 {
		return nil, nil
	}
	var saved []msgpack.RawMessage
	if err := msgpack.Unmarshal(data, &saved); err != nil {
		return nil, err
	}
	for i, spec := range w.specs {
		at := slices.Index(names, spec.text)
		if at < 0 || at >= len(saved) || len(saved[at]) <= 1 { // nil has one byte
			continue
		}
		if err := w.open(i, &memory).restore(saved[at]); err != nil {
			return nil, err
		}
	}
	return memory, nil
}
