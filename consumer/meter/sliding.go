package meter

import "time"

// slices is how many parts a sliding window is kept in. It is the bound on its memory.
const slices = 16

// Sliding is a meter over the latest stretch of time. It forgets a sixteenth
// of its width at once, so it covers between its width and a sixteenth more.
type Sliding[M any, P Meter[M]] struct {
	Width  time.Duration `msgpack:"width"`
	Parts  [slices + 1]M `msgpack:"parts"`
	Latest int64         `msgpack:"latest"` // the number of the newest part, counted from 1970
}

// Add takes a value that held for a span up to a time.
func (s *Sliding[M, P]) Add(value float64, span time.Duration, at time.Time) {
	s.advance(at)
	P(&s.Parts[s.Latest%(slices+1)]).Add(value, min(span, s.Width))
}

// At returns the meter of the window that ends at a time.
func (s *Sliding[M, P]) At(now time.Time) P {
	s.advance(now)
	whole := P(new(M))
	for i := range s.Parts {
		whole.Merge(&s.Parts[i])
	}
	return whole
}

func (s *Sliding[M, P]) advance(now time.Time) {
	// A value that held up to the very start of a part belongs to the one before.
	part := max(0, now.UnixNano()-1) / int64(max(s.Width/slices, 1))
	if part-s.Latest > slices || s.Latest-part > slices { // or the clock was set back
		clear(s.Parts[:])
		s.Latest = part
	}
	for s.Latest < part {
		s.Latest++
		clear(s.Parts[s.Latest%(slices+1):][:1])
	}
}
