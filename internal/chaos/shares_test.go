package chaos

import (
	"encoding/json"
	"maps"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/usagebus/usagebus/schema"
)

const sharesInterval = 400 * time.Millisecond

var sharesConsumer = consumerKind{
	program: "usagebus-shares",
	args: func(file string) []string {
		return []string{"--format=jsonl", "--interval", sharesInterval.String(), "--out", file}
	},
	reached: func(file string) time.Time {
		var last share
		_ = json.Unmarshal([]byte(lastLine(textOf(file))), &last) // parseShares reports a bad line
		return time.UnixMicro(last.TimeUS)
	},
	compare: compareShares,
}

type share struct {
	Tick     int64   `json:"tick"`
	TimeUS   int64   `json:"time_us"`
	Tenant   string  `json:"tenant"`
	CPUCores float64 `json:"cpu_cores"`
	MemBytes float64 `json:"mem_bytes"`
	MaxShare float64 `json:"max_share"`
}

// parseShares returns the rows by time and tenant, less their tick numbers.
// It fails the test for a line that is torn, repeated or out of order.
func parseShares(t testing.TB, file string) map[int64]map[string]share {
	ticks := map[int64]map[string]share{}
	previous := share{Tick: -1}
	for _, row := range parseLines[share](t, textOf(file)) {
		_, repeated := ticks[row.TimeUS][row.Tenant]
		if repeated || row.Tick < previous.Tick || row.TimeUS < previous.TimeUS || (row.Tick == previous.Tick) != (row.TimeUS == previous.TimeUS) {
			t.Errorf("after tick %d at %d, a line is repeated or out of order: %+v", previous.Tick, previous.TimeUS, row)
		}
		if ticks[row.TimeUS] == nil {
			ticks[row.TimeUS] = map[string]share{}
		}
		previous, row.Tick = row, 0
		ticks[row.TimeUS][row.Tenant] = row
	}
	return ticks
}

func compareShares(t testing.TB, liveFile, replayedFile string, e *outcome) {
	live, replayed := parseShares(t, liveFile), parseShares(t, replayedFile)
	times := slices.Sorted(maps.Keys(live))
	var same, settling int
	for us := times[0]; us <= times[len(times)-1]; us += sharesInterval.Microseconds() {
		at := time.UnixMicro(us)
		switch {
		case maps.EqualFunc(live[us], replayed[us], sameShare):
			same += min(1, len(live[us]))
		case e.settling.near(at, sharesInterval) && sameUse(live[us], replayed[us]):
			settling++
		default:
			t.Errorf("at %s the live shares have %d rows, and differ from the replay's %d", at.Format(time.StampMilli), len(live[us]), len(replayed[us]))
		}
	}
	if t.Logf("shares: %d ticks equal the replay's, and %d differ in which nodes are silent", same, settling); same == 0 {
		t.Error("no tick equals the replay's")
	}
}

// sameUse reports whether each tenant that is in both ticks has the same amounts.
func sameUse(live, replayed map[string]share) bool {
	for tenant, a := range live {
		if b, inBoth := replayed[tenant]; inBoth && tenant != schema.Unattributed && !sameAmounts(a, b) {
			return false
		}
	}
	return true
}

// rounding allows for nodes that are added up in any order.
const rounding = 1e-9

func sameAmounts(a, b share) bool {
	return a.MemBytes == b.MemBytes && math.Abs(a.CPUCores-b.CPUCores) < rounding
}

func sameShare(a, b share) bool {
	return sameAmounts(a, b) && math.Abs(a.MaxShare-b.MaxShare) < rounding
}
