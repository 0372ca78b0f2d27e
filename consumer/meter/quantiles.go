package meter

import (
	"bytes"
	"time"

	"github.com/DataDog/sketches-go/ddsketch/mapping"
)

const (
	// accuracy is part of the stored format.
	accuracy = 0.008
	// Values outside this range count as 0 and as its top, which bounds a sketch's size.
	smallest, largest = 1e-9, 1 << 53
	// How many entries may wait before they are encoded, after an Add and after a Merge.
	addedAtMost, mergedAtMost = 32, 256
)

var (
	binning, _ = mapping.NewLogarithmicMapping(accuracy)
	// zeroIndex stands for 0: it is just below the index of the smallest value.
	zeroIndex = binning.Index(smallest) - 1
	topBin    = binning.Index(largest) - zeroIndex
)

// Quantiles gives any quantile of values that are not negative, weighted by
// time, to within 1% of its value. Its own value is the median. It must not be copied.
//
// It is a DDSketch that is kept in its encoded form, since there are several
// for each workload and the library's stores take several times the memory.
type Quantiles struct {
	encoded []byte
	waiting []entry
	last    entry // a run of values in one bin touches nothing else
}

// entry is a bin, which counts from zeroIndex, and below it a weight in milliseconds.
type entry uint64

const (
	weightBits = 52
	maxWeight  = 1<<weightBits - 1
	maxBins    = 1 << (64 - weightBits)
)

func newEntry(bin int, weight uint64) entry {
	return entry(bin)<<weightBits | entry(min(weight, maxWeight))
}
func (e entry) bin() int       { return int(e >> weightBits) }
func (e entry) weight() uint64 { return uint64(e & maxWeight) }

// Add implements [Meter].
func (q *Quantiles) Add(value float64, span time.Duration) {
	if span <= 0 {
		return
	}
	bin, weight := 0, uint64(max(1, (span+time.Millisecond/2)/time.Millisecond))
	if value >= smallest {
		bin = binning.Index(min(value, largest)) - zeroIndex
	}
	switch {
	case q.last == 0 || q.last.bin() == bin:
		weight += q.last.weight()
	case len(q.waiting) >= addedAtMost:
		q.settle(nil)
	default:
		q.waiting = append(q.waiting, q.last)
	}
	q.last = newEntry(bin, weight)
}

// Merge implements [Meter].
func (q *Quantiles) Merge(other *Quantiles) {
	if other.last != 0 {
		q.waiting = append(q.waiting, other.last)
	}
	q.waiting = append(q.waiting, other.waiting...)
	if other.encoded != nil || len(q.waiting) > mergedAtMost {
		q.settle(other.encoded)
	}
}

// Value implements [Meter].
func (q *Quantiles) Value() (float64, bool) { return q.At(0.5) }

// At returns the value that was not exceeded for the given part of the time, from 0 to 1.
func (q *Quantiles) At(quantile float64) (float64, bool) {
	h := q.histogram()
	defer h.release()
	total := 0.0
	for _, weight := range h.used() {
		total += weight
	}
	if total == 0 || !(quantile >= 0 && quantile <= 1) {
		return 0, false
	}
	bin := h.lowest
	for passed := h.weights[bin]; passed <= quantile*(total-1) && bin < h.highest; passed += h.weights[bin] {
		bin++
	}
	if bin == 0 {
		return 0, true
	}
	return binning.Value(bin + zeroIndex), true
}

func (q *Quantiles) histogram() *histogram {
	h := newHistogram()
	h.addEncoded(q.encoded)
	for _, e := range q.waiting {
		h.add(e.bin(), float64(e.weight()))
	}
	if q.last != 0 {
		h.add(q.last.bin(), float64(q.last.weight()))
	}
	return h
}

// settle encodes what waits, and another sketch with it. Weights are whole, so no result depends on when it is called.
func (q *Quantiles) settle(other []byte) {
	h := q.histogram()
	defer h.release()
	h.addEncoded(other)
	if encoded := h.encode(); len(encoded) > cap(q.encoded) {
		q.encoded = bytes.Clone(encoded) // with none of the room that growing leaves
	} else {
		q.encoded = append(q.encoded[:0], encoded...)
	}
	q.waiting, q.last = q.waiting[:0], 0
	if other != nil || cap(q.waiting) > addedAtMost {
		q.waiting = nil
	}
}

// AppendBinary appends a DDSketch's own encoding, with a logarithmic mapping of accuracy 0.008 left unsaid.
func (q *Quantiles) AppendBinary(dst []byte) ([]byte, error) {
	if len(q.waiting) > 0 || q.last != 0 {
		q.settle(nil)
	} else if q.encoded == nil {
		return append(dst, emptySketch...), nil
	}
	return append(dst, q.encoded...), nil
}

// MarshalBinary returns what AppendBinary appends.
func (q *Quantiles) MarshalBinary() ([]byte, error) { return q.AppendBinary(nil) }

// UnmarshalBinary reads what MarshalBinary wrote.
func (q *Quantiles) UnmarshalBinary(data []byte) error {
	*q = Quantiles{}
	err := decodeBins(data, func(int, float64) {})
	if err == nil && string(data) != emptySketch {
		q.encoded = bytes.Clone(data)
	}
	return err
}
