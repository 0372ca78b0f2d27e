//go:build dist

package deploy

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/usagebus/usagebus/internal/test/lab"
)

// sample is a JSON line of `usagebus tail` or `usagebus-publisher --once`.
type sample map[string]json.RawMessage

// lastSample returns the last whole line that has all the pieces of text, or nil.
func lastSample(lines string, pieces ...string) (last sample) {
	for line := range strings.Lines(lines) {
		var s sample
		if !slices.ContainsFunc(pieces, func(piece string) bool { return !strings.Contains(line, piece) }) && json.Unmarshal([]byte(line), &s) == nil {
			last = s
		}
	}
	return last
}

// expectNothingHidden holds a confined publisher's samples, as tail prints them, to
// the fields that plain root reads: those of the node, and of the named workload.
func expectNothingHidden(t *testing.T, tail *lab.Process, rootTick, name string) {
	t.Helper()
	for _, pieces := range [][]string{{`"type":"node"`}, {`"type":"container"`, `"name":"` + name + `"`, `"net_rx_bytes"`, `"mem_working_set_bytes"`}} {
		want := lastSample(rootTick, pieces...)
		if want == nil {
			t.Fatalf("root has no sample with %s in %s", pieces, rootTick)
		}
		var got sample
		lab.Eventually(t, "a sample with "+strings.Join(pieces, " "), func() bool {
			got = lastSample(tail.Stdout(), pieces...)
			return got != nil
		})
		for _, field := range slices.Sorted(maps.Keys(want)) {
			isSame := slices.Contains([]string{"id", "tenant", "image", "cgroup", "boot_id", "cpu_count", "mem_total_bytes"}, field)
			if got[field] == nil || isSame && string(got[field]) != string(want[field]) {
				t.Errorf("with %s, %s is %s, and for root %s", pieces, field, got[field], want[field])
			}
		}
	}
}

// expectNoComplaint allows the one warning that a private host must cause.
func expectNoComplaint(t *testing.T, log string) {
	t.Helper()
	for line := range strings.Lines(log) {
		if (strings.Contains(line, "level=WARN") || strings.Contains(line, "level=ERROR")) && !strings.Contains(line, "cannot see all of the host") {
			t.Error(line)
		}
	}
}
