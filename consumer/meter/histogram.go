package meter

import (
	"errors"
	"sync"

	"github.com/DataDog/sketches-go/ddsketch/encoding"
)

var (
	binsFlag    = encoding.NewFlag(encoding.FlagTypePositiveStore, encoding.BinEncodingIndexDeltasAndCounts)
	emptySketch = string(new(histogram).encode())
	histograms  = sync.Pool{New: func() any { return new(histogram) }}
)

// histogram is a sketch spread out to be worked on.
type histogram struct {
	weights [maxBins]float64
	// No bin outside these has a weight.
	lowest, highest int
	buffer          []byte
}

func newHistogram() *histogram {
	h := histograms.Get().(*histogram)
	h.lowest, h.highest = maxBins, 0
	return h
}

func (h *histogram) release() {
	clear(h.used())
	histograms.Put(h)
}

func (h *histogram) used() []float64 { return h.weights[min(h.lowest, h.highest) : h.highest+1] }

func (h *histogram) add(bin int, weight float64) {
	h.weights[bin] += weight
	h.lowest, h.highest = min(h.lowest, bin), max(h.highest, bin)
}

func (h *histogram) addEncoded(data []byte) {
	if data != nil {
		_ = decodeBins(data, h.add) // it is our own, or was checked
	}
}

// encode returns bytes that last until the histogram is released.
func (h *histogram) encode() []byte {
	data, first := &h.buffer, max(h.lowest, 1)
	*data = (*data)[:0]
	if h.weights[0] > 0 {
		encoding.EncodeFlag(data, encoding.FlagZeroCountVarFloat)
		encoding.EncodeVarfloat64(data, h.weights[0])
	}
	var count uint64
	for bin := first; bin <= h.highest; bin++ {
		if h.weights[bin] > 0 {
			count++
		}
	}
	encoding.EncodeFlag(data, binsFlag)
	encoding.EncodeUvarint64(data, count)
	for bin, previous := first, -zeroIndex; bin <= h.highest; bin++ {
		if weight := h.weights[bin]; weight > 0 {
			encoding.EncodeVarint64(data, int64(bin-previous))
			encoding.EncodeVarfloat64(data, weight)
			previous = bin
		}
	}
	return *data
}

var errNotSketch = errors.New("not a sketch")

func decodeBins(data []byte, add func(bin int, weight float64)) error {
	isWeight := func(weight float64) bool { return weight > 0 && weight < 1<<63 }
	flag, err := encoding.DecodeFlag(&data)
	if err == nil && flag == encoding.FlagZeroCountVarFloat {
		zeros, zerosErr := encoding.DecodeVarfloat64(&data)
		if zerosErr != nil || !isWeight(zeros) {
			return errNotSketch
		}
		add(0, zeros)
		flag, err = encoding.DecodeFlag(&data)
	}
	if err != nil || flag != binsFlag {
		return errNotSketch
	}
	count, err := encoding.DecodeUvarint64(&data)
	for bin := int64(-zeroIndex); count > 0; count-- {
		step, stepErr := encoding.DecodeVarint64(&data)
		weight, weightErr := encoding.DecodeVarfloat64(&data)
		bin += step
		if stepErr != nil || weightErr != nil || bin < 1 || bin > int64(topBin) || !isWeight(weight) {
			return errNotSketch
		}
		add(int(bin), weight)
	}
	if err != nil || len(data) > 0 {
		return errNotSketch
	}
	return nil
}
