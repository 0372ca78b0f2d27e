package chaos

import (
	"testing"
	"time"

	"github.com/usagebus/usagebus/internal/test/lab"
)

// long is enough for whole jobs to come and go, and for a node to count as silent.
const long = 2 * time.Second

// accidents has each fault that a short run of TestChaos may not draw. Where no
// publisher is ever away, the rule allows neither a hole nor a microsecond less.
var accidents = map[string]struct {
	rig    string
	faults func(r *rig) []*fault
	// loses says that some usage must be lost, or the rule was not put to the test.
	loses bool
}{
	"full disks": {rig: "embedded", faults: func(r *rig) (faults []*fault) {
		lab.NeedPrivateHost(r.t)
		// The publishers need their disks while the broker's is full, and the consumers theirs afterwards.
		for _, d := range r.targets {
			faults = append(faults, &fault{kind: fullDisk, target: d, lasts: long})
		}
		return append(faults, onEachReader(r, fullDisk, 2*long)...)
	}},
	"clean stops of the hub": {rig: "embedded", faults: func(r *rig) []*fault {
		return append(onEachReader(r, stopped, long), &fault{kind: stopped, target: r.brokers[0], lasts: long / 2})
	}},
	"moved folders of the hub": {rig: "embedded", faults: func(r *rig) []*fault {
		return append(onEachReader(r, movedFolder, long/2), &fault{kind: movedFolder, target: r.brokers[0], lasts: long / 2})
	}},
	"the log's checkpoint": {rig: "embedded", faults: func(r *rig) []*fault {
		return []*fault{
			{kind: lostCheckpoint, target: r.log.daemon, lasts: long},
			{kind: damagedCheckpoint, target: r.log.daemon, gently: true, after: 2 * long, lasts: long / 2},
		}
	}},
	"a stop and a rename with ticks waiting": {rig: "embedded", loses: true, faults: func(r *rig) []*fault {
		return []*fault{
			{kind: killed, target: r.brokers[0], lasts: long},
			{kind: renamed, target: r.nodes[0].daemon, gently: true, after: long / 2},
			{kind: stopped, target: r.nodes[1].daemon, lasts: long},
		}
	}},
	"a lost and a moved folder with ticks waiting": {rig: "embedded", loses: true, faults: func(r *rig) []*fault {
		return []*fault{
			{kind: killed, target: r.brokers[0], lasts: 2 * long},
			{kind: lostFolder, target: r.nodes[0].daemon, after: 3 * long / 2},
			{kind: movedFolder, target: r.nodes[1].daemon},
		}
	}},
	"swaps and a move of one data folder": {rig: "host", faults: func(r *rig) []*fault {
		host := r.targets[0]
		return []*fault{
			{kind: swapped, target: host, gently: true},
			{kind: swapped, target: host, after: long},
			{kind: movedFolder, target: host, after: long},
		}
	}},
	"a stream too small for the outage": {rig: "small", loses: true, faults: func(r *rig) []*fault {
		return []*fault{{kind: overrun, target: r.log.daemon, gently: true}}
	}},
	"a stream too small for a log with no checkpoint yet": {rig: "small", loses: true, faults: func(r *rig) []*fault {
		return []*fault{{kind: overrun, target: r.log.daemon}}
	}},
	"a stream too small for the first tick after a lost folder": {rig: "small", loses: true, faults: func(r *rig) []*fault {
		return []*fault{
			{kind: overrun, target: r.log.daemon, gently: true},
			{kind: lostFolder, target: r.nodes[0].daemon},
			{kind: lostFolder, target: r.nodes[1].daemon},
		}
	}},
	"renames, each followed by a lost checkpoint": {rig: "host", faults: func(r *rig) (faults []*fault) {
		// What is at stake depends on where in a window the publisher comes back.
		for i := range 4 {
			lasts := long/2 + time.Duration(i)*interval
			faults = append(faults,
				&fault{kind: renamed, target: r.targets[0], after: interval / 4, lasts: lasts},
				&fault{kind: lostCheckpoint, target: r.targets[0], after: interval / 4})
		}
		return faults
	}},
}

func onEachReader(r *rig, kind faultKind, lasts time.Duration) (faults []*fault) {
	for _, reader := range r.readers {
		faults = append(faults, &fault{kind: kind, target: reader.daemon, lasts: lasts})
	}
	return faults
}

func TestEachAccident(t *testing.T) {
	if testing.Short() {
		t.Skip("does not depend on the cgroup version")
	}
	runs := map[string]func(*testing.T){}
	for name, accident := range accidents {
		runs[name] = func(t *testing.T) {
			r := rigs[accident.rig](t, seeded(t))
			shortfall := r.endure(accident.faults(r))
			if accident.loses && shortfall == 0 {
				t.Error("no usage was lost, so no hole was put to the test")
			}
		}
	}
	lab.RunAtOnce(t, runs)
}
