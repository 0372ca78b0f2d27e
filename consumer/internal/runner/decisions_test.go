package runner

import (
	"reflect"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

const ms = time.Millisecond

// at returns a time so many seconds after the stream of these tests was first made.
func at(seconds int) time.Time { return time.Unix(1_800_000_000+int64(seconds), 0) }

// holding describes a stream that was made at a time, and has the messages from first to last. Each was stored so many seconds later.
func holding(made int, first, last uint64) *jetstream.StreamInfo {
	info := &jetstream.StreamInfo{Created: at(made), State: jetstream.StreamState{FirstSeq: first, LastSeq: last}}
	if last > 0 {
		info.State.LastTime = at(made + int(last))
	}
	if first > 0 && first <= last {
		info.State.Msgs, info.State.FirstTime = last-first+1, at(made+int(first))
	}
	return info
}

func TestDecideResumption(t *testing.T) {
	now, tenth := at(1000), position{at(10), 10, true}
	for name, c := range map[string]struct {
		from   position
		stream *jetstream.StreamInfo
		back   time.Duration
		want   *resumption
	}{
		"the stream has the position":           {from: tenth, stream: holding(0, 1, 20)},
		"it begins just after the position":     {from: tenth, stream: holding(0, 11, 20)},
		"all expired, and all had been read":    {from: tenth, stream: holding(0, 11, 10)},
		"a start by time, which the stream has": {from: position{Time: at(10)}, stream: holding(0, 5, 20)},
		"a first start on a new stream": {
			stream: holding(0, 0, 0),
			want:   &resumption{from: position{Time: now.Add(-lookBack)}, loss: &Loss{To: at(0)}},
		},
		"a first start that goes back": {
			stream: holding(0, 5, 20), back: time.Hour,
			want: &resumption{from: position{Time: now.Add(-time.Hour), Seq: 4}, loss: &Loss{To: at(5)}},
		},
		"a first start behind the broker's clock": {
			stream: holding(0, 1, 2000),
			want:   &resumption{from: position{Time: at(2000).Add(-lookBack)}, loss: &Loss{To: at(0)}},
		},
		"some expired unread": {
			from: tenth, stream: holding(0, 15, 20),
			want: &resumption{from: position{Time: at(10), Seq: 14}, isGap: true, loss: &Loss{at(10), at(15), 4}},
		},
		"all expired unread": {
			from: tenth, stream: holding(0, 21, 20),
			want: &resumption{from: position{Time: at(10), Seq: 20}, isGap: true, loss: &Loss{at(10), now, 10}},
		},
		"a power cut took the end": {
			from: tenth, stream: holding(0, 1, 8),
			want: &resumption{from: position{Time: at(10)}, isGap: true, loss: &Loss{From: at(10), To: at(0)}},
		},
		"the stream was made again, and has passed the position's number": {
			from: tenth, stream: holding(100, 1, 20),
			want: &resumption{from: position{Time: at(10)}, isGap: true, loss: &Loss{From: at(10), To: at(100)}},
		},
	} {
		if got := decideResumption(c.from, c.stream, c.back, now); !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestOrderOf(t *testing.T) {
	tenth := position{at(10), 10, true}
	for name, c := range map[string]struct {
		last, message position
		isFiltered    bool
		want          order
	}{
		"the next":                  {tenth, position{at(11), 11, true}, false, next},
		"the same again":            {tenth, tenth, false, repeated},
		"an earlier one":            {tenth, position{at(9), 9, true}, false, repeated},
		"its number, used again":    {tenth, position{at(50), 10, true}, false, renumbered},
		"a leap":                    {tenth, position{at(15), 15, true}, false, afterGap},
		"a leap under a filter":     {tenth, position{at(15), 15, true}, true, next},
		"any after a start by time": {position{Time: at(10), Seq: 20}, tenth, false, next},
	} {
		if got := orderOf(c.last, c.message, c.isFiltered); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}

func TestDecideWaking(t *testing.T) {
	for name, c := range map[string]struct {
		slept, quiet, lag time.Duration
		isCaughtUp        bool
		want              waking
	}{
		"quiet at the end of the stream":      {time.Second, 900 * ms, 0, true, askBroker},
		"at the end, but by an old message":   {100 * ms, 100 * ms, 500 * ms, true, sleepOn},
		"amid a backlog":                      {time.Second, 10 * ms, time.Hour, false, sleepOn},
		"a backlog that has stopped arriving": {time.Second, 3 * time.Second, time.Hour, false, askBroker},
		"after this process was paused":       {time.Minute, time.Minute, 0, true, readFirst},
	} {
		if got := decideWaking(c.slept, c.quiet, c.lag, c.isCaughtUp); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}

func TestDecideIdling(t *testing.T) {
	for name, c := range map[string]struct {
		isAtEnd                      bool
		sinceMessage, sinceConfirmed time.Duration
		want                         idling
	}{
		"nothing was sent for an hour":               {true, time.Hour, time.Hour, advance},
		"more is on its way":                         {false, 10 * ms, time.Hour, askAgain},
		"the first after a long quiet is on its way": {false, time.Hour, time.Second, askAgain},
		"what was sent does not come":                {false, maxLag, maxLag, resubscribe},
	} {
		if got := decideIdling(c.isAtEnd, c.sinceMessage, c.sinceConfirmed); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}

func TestDecideEnd(t *testing.T) {
	tenth := position{at(10), 10, true}
	for name, c := range map[string]struct {
		at                          position
		stream                      *jetstream.StreamInfo
		isFiltered, isAtEnd, isSure bool
	}{
		"at the last message":            {tenth, holding(0, 1, 10), true, true, true},
		"before it":                      {tenth, holding(0, 1, 11), false, false, true},
		"before others' messages, maybe": {tenth, holding(0, 1, 11), true, false, false},
		"the rest has expired":           {tenth, holding(0, 12, 11), false, false, false},
		"a start by time":                {position{Time: at(20)}, holding(0, 1, 11), false, false, false},
	} {
		if isAtEnd, isSure := decideEnd(c.stream.State, c.at, c.isFiltered); isAtEnd != c.isAtEnd || isSure != c.isSure {
			t.Errorf("%s: at the end is %v, and sure is %v", name, isAtEnd, isSure)
		}
	}
}

func TestSleepFor(t *testing.T) {
	for name, c := range map[string]struct {
		due        time.Time
		isCaughtUp bool
		want       time.Duration
	}{
		"nothing is due":     {time.Time{}, true, maxSleep},
		"something is, soon": {at(0).Add(300 * ms), true, 300 * ms},
		"it is overdue":      {at(-5), true, ms},
		"it is far off":      {at(60), true, maxSleep},
		"amid a backlog":     {at(-5), false, maxSleep},
	} {
		if got := sleepFor(c.due, at(0), c.isCaughtUp); got != c.want {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

// The two clocks are an hour apart throughout.
func TestLagNeedsNeitherClockToBeRight(t *testing.T) {
	clock := newBrokerClock(at(100), at(3700))
	for i, c := range []struct {
		sent, local int
		isWaiting   bool
		want        time.Duration
	}{
		{sent: 40, local: 3700, want: time.Minute}, // the start of a backlog
		{sent: 91, local: 3701, want: 10 * time.Second},
		{sent: 102, local: 3702, want: 0},
		{sent: 103, local: 3706, want: 3 * time.Second},     // this process was slow
		{sent: -500, local: 3707, want: 3 * time.Second},    // the broker's clock was set back
		{sent: -499, local: 3720, isWaiting: true, want: 0}, // the broker had just said that all was read
	} {
		if c.isWaiting {
			clock.isWaiting, clock.local = true, at(c.local)
		}
		if got := clock.hear(at(c.sent), at(c.local)); got != c.want {
			t.Errorf("message %d is %v old, want %v", i, got, c.want)
		}
	}
}
