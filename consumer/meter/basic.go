package meter

import (
	"math"
	"time"
)

// Max is the highest value.
type Max struct {
	Highest float64 `msgpack:"highest"`
	Known   bool    `msgpack:"known"`
}

// Add implements [Meter].
func (m *Max) Add(value float64, _ time.Duration) { m.Merge(&Max{value, true}) }

// Merge implements [Meter].
func (m *Max) Merge(other *Max) {
	if other.Known && (!m.Known || other.Highest > m.Highest) {
		*m = *other
	}
}

// Value implements [Meter].
func (m *Max) Value() (float64, bool) { return m.Highest, m.Known }

// Min is the lowest value.
type Min struct {
	Lowest float64 `msgpack:"lowest"`
	Known  bool    `msgpack:"known"`
}

// Add implements [Meter].
func (m *Min) Add(value float64, _ time.Duration) { m.Merge(&Min{value, true}) }

// Merge implements [Meter].
func (m *Min) Merge(other *Min) {
	if other.Known && (!m.Known || other.Lowest < m.Lowest) {
		*m = *other
	}
}

// Value implements [Meter].
func (m *Min) Value() (float64, bool) { return m.Lowest, m.Known }

// Integral is the sum of each value times its span in seconds.
type Integral struct {
	Sum     float64 `msgpack:"sum"`
	Seconds float64 `msgpack:"seconds"`
}

// Add implements [Meter].
func (m *Integral) Add(value float64, span time.Duration) {
	m.Merge(&Integral{value * span.Seconds(), span.Seconds()})
}

// Merge implements [Meter].
func (m *Integral) Merge(other *Integral) {
	m.Sum += other.Sum
	m.Seconds += other.Seconds
}

// Value implements [Meter].
func (m *Integral) Value() (float64, bool) { return m.Sum, m.Seconds > 0 }

// Average is the mean, weighted by time.
type Average struct{ Integral }

// Merge implements [Meter].
func (m *Average) Merge(other *Average) { m.Integral.Merge(&other.Integral) }

// Value implements [Meter].
func (m *Average) Value() (float64, bool) {
	if m.Seconds == 0 {
		return 0, false
	}
	return m.Sum / m.Seconds, true
}

// Deviation is the standard deviation, weighted by time. It keeps distances
// from the mean, since sums of squared byte counts would drown a small spread.
type Deviation struct {
	Seconds float64 `msgpack:"seconds"`
	Mean    float64 `msgpack:"mean"`
	Squares float64 `msgpack:"squares"`
}

// Add implements [Meter].
func (m *Deviation) Add(value float64, span time.Duration) {
	m.Merge(&Deviation{Seconds: span.Seconds(), Mean: value})
}

// Merge implements [Meter].
func (m *Deviation) Merge(other *Deviation) {
	if other.Seconds == 0 {
		return
	}
	distance, part := other.Mean-m.Mean, other.Seconds/(m.Seconds+other.Seconds)
	m.Squares += other.Squares + distance*distance*m.Seconds*part
	m.Mean += distance * part
	m.Seconds += other.Seconds
}

// Value implements [Meter].
func (m *Deviation) Value() (float64, bool) {
	if m.Seconds == 0 {
		return 0, false
	}
	return math.Sqrt(m.Squares / m.Seconds), true
}

// Summary is the count, minimum, maximum and deviation together. Its value is the average.
type Summary struct {
	Count     int64     `msgpack:"count"`
	Min       Min       `msgpack:"min"`
	Max       Max       `msgpack:"max"`
	Deviation Deviation `msgpack:"deviation"`
}

// Add implements [Meter].
func (m *Summary) Add(value float64, span time.Duration) {
	m.Count++
	m.Min.Add(value, span)
	m.Max.Add(value, span)
	m.Deviation.Add(value, span)
}

// Merge implements [Meter].
func (m *Summary) Merge(other *Summary) {
	m.Count += other.Count
	m.Min.Merge(&other.Min)
	m.Max.Merge(&other.Max)
	m.Deviation.Merge(&other.Deviation)
}

// Value implements [Meter].
func (m *Summary) Value() (float64, bool) { return m.Deviation.Mean, m.Deviation.Seconds > 0 }

// Integral returns what an [Integral] of the same values would.
func (m *Summary) Integral() float64 { return m.Deviation.Mean * m.Deviation.Seconds }
