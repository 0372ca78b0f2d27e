package chaos

import (
	"encoding/json"
	"maps"
	"math"
	"slices"
	"testing"
	"time"
)

const sharesInterval = 400 * time.Millisecond

var sharesConsumer = consumerKind{
	program: "usagebus-shares",
	output:  "shares.jsonl",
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

func compareShares(t testing.TB, liveFile, replayedFile string, run *outcome) {
	live, replayed := parseShares(t, liveFile), parseShares(t, replayedFile)
	times := slices.Sorted(maps.Keys(live))
	var same, settling int
	for us := times[0]; us <= times[len(times)-1]; us += sharesInterval.Microseconds() {
		at := time.UnixMicro(us)
		switch {
		case maps.EqualFunc(live[us], replayed[us], sameShare):
			same += min(1, len(live[us]))
		case run.settling.near(at, sharesInterval):
			settling++
		default:
			t.Errorf("at %s the live shares have %d rows and the replay's %d, and they differ in %v", at.Format(time.StampMilli), len(live[us]), len(replayed[us]), firstDifference(live[us], replayed[us]))
		}
	}
	if t.Logf("shares: %d ticks equal the replay's, and %d differ just after a reconnect or a gap", same, settling); same == 0 {
		t.Error("no tick equals the replay's")
	}
}

func firstDifference(live, replayed map[string]share) []share {
	for _, tenant := range slices.Sorted(maps.Keys(live)) {
		if !sameShare(live[tenant], replayed[tenant]) {
			return []share{live[tenant], replayed[tenant]}
		}
	}
	return nil
}

// rounding allows for nodes that are added up in any order.
const rounding = 1e-9

func sameShare(a, b share) bool {
	return a.MemBytes == b.MemBytes && math.Abs(a.CPUCores-b.CPUCores) < rounding && math.Abs(a.MaxShare-b.MaxShare) < rounding
}
