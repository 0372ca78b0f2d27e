package fleet

import (
	"iter"
	"time"
)

// TraceLength is how many points a trace keeps.
const TraceLength = 300

// Trace is the latest points of a series, at most one for each second.
type Trace[Point any] struct {
	ring   []timed[Point]
	oldest int
}

type timed[Point any] struct {
	unix  uint32
	point Point
}

func (t *Trace[Point]) add(at time.Time, point Point) {
	entry := timed[Point]{uint32(at.Unix()), point}
	switch count := len(t.ring); {
	case count > 0 && t.at(count-1).unix > entry.unix: // a clock was set back
		t.ring, t.oldest = append(t.ring[:0], entry), 0
	case count > 0 && t.at(count-1).unix == entry.unix:
		*t.at(count - 1) = entry
	case count < TraceLength:
		t.ring = append(t.ring, entry)
	default:
		t.ring[t.oldest], t.oldest = entry, (t.oldest+1)%count
	}
}

func (t *Trace[Point]) at(i int) *timed[Point] { return &t.ring[(t.oldest+i)%len(t.ring)] }

// Last yields up to count of the latest points, oldest first, each with its time in Unix seconds.
func (t *Trace[Point]) Last(count int) iter.Seq2[int64, Point] {
	return func(yield func(int64, Point) bool) {
		for i := max(0, len(t.ring)-count); i < len(t.ring); i++ {
			if entry := t.at(i); !yield(int64(entry.unix), entry.point) {
				return
			}
		}
	}
}
