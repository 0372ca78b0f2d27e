package meter

import (
	"errors"
	"fmt"
	"time"

	"github.com/DataDog/sketches-go/ddsketch"
	"github.com/DataDog/sketches-go/ddsketch/encoding"
	"github.com/DataDog/sketches-go/ddsketch/mapping"
	"github.com/DataDog/sketches-go/ddsketch/store"
)

const (
	// accuracy is part of the stored format.
	accuracy = 0.008
	// Values outside this range count as 0 and as its top, which bounds a sketch's size.
	smallest, largest = 1e-9, 1 << 53
	// maxEncodedBytes is more than a sketch with every bin filled takes.
	maxEncodedBytes = 64 << 10
)

var binning, _ = mapping.NewLogarithmicMapping(accuracy)

// Quantiles gives any quantile of values that are not negative, weighted by
// time, to within 1% of its value. Its own value is the median. It must not be copied.
type Quantiles struct {
	sketch *ddsketch.DDSketch
	// A run of one value goes into the sketch at its end: an idle workload has little else.
	run     float64
	runSpan time.Duration
}

// Add implements [Meter].
func (q *Quantiles) Add(value float64, span time.Duration) {
	if value != q.run {
		q.settle()
		q.run = value
	}
	q.runSpan += span
}

func (q *Quantiles) settle() *ddsketch.DDSketch {
	if q.sketch == nil {
		q.sketch = ddsketch.NewDDSketchFromStoreProvider(binning, store.BufferedPaginatedStoreConstructor)
	}
	if q.runSpan > 0 {
		value := min(q.run, largest)
		if !(value >= smallest) {
			value = 0
		}
		// Whole milliseconds encode compactly. The store would list counts of 1 singly, without bound.
		_ = q.sketch.AddWithCount(value, max(2, float64(q.runSpan.Round(time.Millisecond).Milliseconds())))
		q.runSpan = 0
	}
	return q.sketch
}

// Merge implements [Meter].
func (q *Quantiles) Merge(other *Quantiles) {
	_ = q.settle().MergeWith(other.settle()) // fails only for another binning
}

// Value implements [Meter].
func (q *Quantiles) Value() (float64, bool) { return q.At(0.5) }

// At returns the value that was not exceeded for the given part of the time, from 0 to 1.
func (q *Quantiles) At(quantile float64) (float64, bool) {
	value, err := q.settle().GetValueAtQuantile(quantile)
	return value, err == nil
}

// MarshalBinary returns a DDSketch's own encoding, with a logarithmic mapping of accuracy 0.008 left unsaid.
func (q *Quantiles) MarshalBinary() ([]byte, error) {
	// Taking a copy's encoding leaves the run open, so that saving changes no later result.
	settled := *q
	if q.sketch != nil {
		settled.sketch = q.sketch.Copy()
	}
	var data []byte
	sketch := settled.settle()
	if zeros := sketch.GetZeroCount(); zeros > 0 {
		encoding.EncodeFlag(&data, encoding.FlagZeroCountVarFloat)
		encoding.EncodeVarfloat64(&data, zeros)
	}
	// The store's own choice of encoding spells out its empty bins.
	var bins []byte
	var count uint64
	previous := 0
	sketch.GetPositiveValueStore().ForEach(func(index int, weight float64) bool {
		encoding.EncodeVarint64(&bins, int64(index-previous))
		encoding.EncodeVarfloat64(&bins, weight)
		previous, count = index, count+1
		return false
	})
	encoding.EncodeFlag(&data, binsFlag)
	encoding.EncodeUvarint64(&data, count)
	return append(data, bins...), nil
}

var binsFlag = encoding.NewFlag(encoding.FlagTypePositiveStore, encoding.BinEncodingIndexDeltasAndCounts)

// UnmarshalBinary reads what MarshalBinary wrote.
func (q *Quantiles) UnmarshalBinary(data []byte) error {
	*q = Quantiles{}
	return q.MergeBinary(data)
}

// MergeBinary adds what MarshalBinary wrote. It is quicker than reading and merging.
func (q *Quantiles) MergeBinary(data []byte) error {
	if err := CheckBinary(data); err != nil {
		return fmt.Errorf("not a sketch: %w", err)
	}
	return q.settle().DecodeAndMergeWith(data)
}

// CheckBinary says whether MergeBinary would take some data. It keeps a damaged
// sketch from the library, which would allocate up to any bin that it names.
func CheckBinary(data []byte) error {
	flag, err := encoding.DecodeFlag(&data)
	if err == nil && flag == encoding.FlagZeroCountVarFloat {
		if _, err = encoding.DecodeVarfloat64(&data); err == nil {
			flag, err = encoding.DecodeFlag(&data)
		}
	}
	if err != nil || flag != binsFlag || len(data) > maxEncodedBytes {
		return errors.New("it has no bins")
	}
	count, err := encoding.DecodeUvarint64(&data)
	lowest, highest := int64(binning.Index(smallest)), int64(binning.Index(largest))
	for index := int64(0); count > 0 && err == nil; count-- {
		step, stepErr := encoding.DecodeVarint64(&data)
		weight, weightErr := encoding.DecodeVarfloat64(&data)
		if index += step; index < lowest || index > highest || !(weight > 0 && weight < largest) {
			return errors.New("a bin is out of range")
		}
		err = errors.Join(stepErr, weightErr)
	}
	if err == nil && len(data) > 0 {
		return errors.New("bytes follow the bins")
	}
	return err
}
