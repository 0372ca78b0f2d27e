package expression

import (
	"math"

	"github.com/usagebus/usagebus/schema"
)

// ofWholeTicks makes a number absent in a partial tick.
func ofWholeTicks(read number) number {
	return func(in *Input) float64 {
		if in.Partial {
			return Absent
		}
		return read(in)
	}
}

// increaseOf gives a counter's rise since the last tick.
func increaseOf(counter schema.Field) number {
	return func(in *Input) float64 {
		rise, known := in.Reading.Rise.Get(counter)
		switch {
		case !known:
			return Absent
		case in.atMost:
			return math.Inf(1)
		}
		return rise
	}
}

// forAnyRest gives a verdict on a partial tick only if the rest of the interval could not
// have changed it. So an OOM kill just before a stop counts, and a small rise is no dip.
func forAnyRest(holds condition) condition {
	return func(in *Input) Truth {
		verdict := holds(in)
		if !in.Partial {
			return verdict
		}
		in.atMost = true
		other := holds(in)
		in.atMost = false
		if other != verdict {
			return Unknown
		}
		return verdict
	}
}
