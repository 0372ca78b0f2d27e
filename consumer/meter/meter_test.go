package meter_test

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/DataDog/sketches-go/ddsketch"
	"github.com/DataDog/sketches-go/ddsketch/mapping"
	"github.com/DataDog/sketches-go/ddsketch/store"

	"github.com/usagebus/usagebus/consumer/meter"
)

type point struct {
	value float64
	span  time.Duration
}

// points are CPU-like for even seeds, and for odd ones memory-like: large, with a small spread.
func points(seed uint64) []point {
	random := rand.New(rand.NewPCG(seed, 5))
	all := make([]point, 1+random.IntN(500))
	for i := range all {
		all[i] = point{math.Exp(random.NormFloat64()*3) * float64(random.IntN(5)), time.Duration(10+random.IntN(3000)) * time.Millisecond}
		if seed%2 == 1 {
			all[i].value = 1e12 + float64(random.IntN(3)*4096)
		}
	}
	return all
}

// inParts feeds the points to a meter for each stretch of them, and merges those.
func inParts[M any, P meter.Meter[M]](all []point, stretch int) P {
	whole := P(new(M))
	for chunk := range slices.Chunk(all, stretch) {
		part := P(new(M))
		for _, p := range chunk {
			part.Add(p.value, p.span)
		}
		whole.Merge(part)
	}
	return whole
}

func TestMetersAreRightHoweverTheyAreMerged(t *testing.T) {
	for seed := range uint64(100) {
		all, stretch := points(seed), 1+int(seed)*3
		slices.SortFunc(all, func(a, b point) int { return cmp.Compare(a.value, b.value) })
		var seconds, integral, squares float64
		for _, p := range all {
			seconds, integral = seconds+p.span.Seconds(), integral+p.value*p.span.Seconds()
		}
		for _, p := range all {
			distance := p.value - integral/seconds
			squares += distance * distance * p.span.Seconds()
		}
		expect := func(what string, want, tolerance float64, value func() (float64, bool)) {
			if got, known := value(); !known || math.Abs(got-want) > tolerance*want+1e-9 {
				t.Errorf("seed %d: the %s is %v, want %v", seed, what, got, want)
			}
		}
		shuffled := points(seed)
		expect("minimum", all[0].value, 0, inParts[meter.Min](shuffled, stretch).Value)
		expect("maximum", all[len(all)-1].value, 0, inParts[meter.Max](shuffled, stretch).Value)
		expect("integral", integral, 1e-9, inParts[meter.Integral](shuffled, stretch).Value)
		expect("average", integral/seconds, 1e-9, inParts[meter.Average](shuffled, stretch).Value)
		expect("summary's average", integral/seconds, 1e-9, inParts[meter.Summary](shuffled, stretch).Value)
		expect("deviation", math.Sqrt(squares/seconds), 1e-4, inParts[meter.Deviation](shuffled, stretch).Value)

		var stored meter.Quantiles
		data, _ := inParts[meter.Quantiles](shuffled, stretch).MarshalBinary()
		if err := stored.UnmarshalBinary(data); err != nil {
			t.Fatal(err)
		}
		for _, q := range []float64{0, 0.5, 0.75, 0.9, 0.95, 0.99, 1} {
			at, passed := 0, all[0].span.Seconds()
			for ; passed <= q*(seconds-0.001); passed += all[at].span.Seconds() {
				at++
			}
			expect("quantile", all[at].value, 0.01, func() (float64, bool) { return stored.At(q) })
		}
	}
}

func TestTheDDSketchLibraryReadsAStoredSketch(t *testing.T) {
	ours := inParts[meter.Quantiles](points(4), 50)
	data, _ := ours.MarshalBinary()
	binning, _ := mapping.NewLogarithmicMapping(0.008)
	theirs, err := ddsketch.DecodeDDSketch(data, store.DenseStoreConstructor, binning)
	if err != nil {
		t.Fatal(err)
	}
	for q := 0.0; q <= 1; q += 1.0 / 64 {
		want, _ := theirs.GetValueAtQuantile(q)
		if got, _ := ours.At(q); got != want {
			t.Errorf("the quantile %v is %v, and %v in the library", q, got, want)
		}
	}
}

func TestEmptyMetersHaveNoValue(t *testing.T) {
	for i, value := range []func() (float64, bool){
		new(meter.Min).Value, new(meter.Max).Value, new(meter.Average).Value, new(meter.Integral).Value,
		new(meter.Deviation).Value, new(meter.Summary).Value, new(meter.Quantiles).Value,
	} {
		if _, known := value(); known {
			t.Errorf("meter %d has a value", i)
		}
	}
}

func TestQuantilesStaySmall(t *testing.T) {
	var q meter.Quantiles
	for exponent := -300.0; exponent < 300; exponent += 0.001 {
		q.Add(math.Pow(10, exponent), time.Second)
	}
	data, _ := q.MarshalBinary()
	if err := new(meter.Quantiles).UnmarshalBinary(data); err != nil || len(data) > 32<<10 {
		t.Errorf("%d bytes: %v", len(data), err)
	}
}

func FuzzQuantiles(f *testing.F) {
	data, _ := inParts[meter.Quantiles](points(2), 9).MarshalBinary()
	f.Add(data)
	f.Add(data[:len(data)/2])
	f.Add([]byte{5, 1, 0xfe, 0xff, 0xff, 0xff, 0x0f, 2})
	f.Fuzz(func(t *testing.T, data []byte) {
		var q meter.Quantiles
		if q.UnmarshalBinary(data) == nil {
			if top, known := q.At(1); known && top > 1<<54 {
				t.Errorf("it holds %v", top)
			}
		}
	})
}

func TestSlidingForgets(t *testing.T) {
	window := meter.Sliding[meter.Max, *meter.Max]{Width: 16 * time.Second}
	start := time.Unix(1_800_000_000, 0)
	window.Add(9, time.Second, start)
	for n := range 40 {
		now := start.Add(time.Duration(n+1) * time.Second)
		window.Add(1, time.Second, now)
		if highest, _ := window.At(now).Value(); (highest == 9) != (n < 16) {
			t.Errorf("after %d s the maximum is %v", n+1, highest)
		}
	}
	if _, known := window.At(start.Add(time.Hour)).Value(); known {
		t.Error("it remembers after an hour")
	}
}
