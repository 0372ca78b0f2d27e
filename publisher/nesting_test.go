package publisher_test

import (
	"strconv"
	"testing"

	"github.com/usagebus/usagebus/internal/test/lab"
	"github.com/usagebus/usagebus/schema"
)

const slice = "user.slice/user-1000.slice"

var rootless = slice + "/user@1000.service/user.slice/docker-" + idA + ".scope"

func TestInnerIsTakenOutOfItsOuter(t *testing.T) {
	k := captured(t, used(slice, 10), used(rootless, 7),
		in(slice, "memory.current", megs(900), "memory.peak", megs(950), "memory.max", megs(2000), "pids.current", "3",
			"cpu.pressure", pressure(50), "io.stat", "8:0 rbytes=100"),
		in(rootless, "memory.current", megs(600), "memory.max", megs(700), "pids.current", "4",
			"cpu.pressure", pressure(40), "io.stat", "8:0 rbytes=30"),
	).tick().count(2)
	k.at(rootless).is(schema.MemUsageBytes, 600*mib).is(schema.CPUUsageUS, 7*second)
	k.at(slice).is(schema.MemUsageBytes, 300*mib).is(schema.CPUUsageUS, 3*second).is(schema.IOReadBytes, 70).
		is(schema.Pids, 0).is(schema.MemAllocBytes, 2000*mib).
		is(schema.MemPeakBytes, 950*mib).is(schema.MemLimitBytes, 2000*mib).is(schema.CPUPressureSomeUS, 50)
}

func TestWhatWasTakenOutStaysOut(t *testing.T) {
	for name, between := range map[string]func(*rig){
		"in one run":                       func(r *rig) { r.remove(rootless) },
		"across a restart after its end":   func(r *rig) { r.remove(rootless); r.tick(); r.stop() },
		"across a kill after its end":      func(r *rig) { r.remove(rootless); r.tick(); r.kill() },
		"when it ends while we are away":   func(r *rig) { r.stop(); r.remove(rootless) },
		"when it ends after we are killed": func(r *rig) { r.kill(); r.remove(rootless) },
	} {
		t.Run(name, func(t *testing.T) {
			r := captured(t, used(slice, 10), used(rootless, 7))
			r.tick().at(slice).is(schema.CPUUsageUS, 3*second)
			between(r)
			r.write(used(slice, 11))
			r.tick().count(1).at(slice).is(schema.CPUUsageUS, 4*second)
			r.tick().at(slice).is(schema.CPUUsageUS, 4*second)
		})
	}
}

func TestOuterNeverFalls(t *testing.T) {
	r := captured(t, used(slice, 10), used(rootless, 7))
	r.tick()
	r.write(used(rootless, 8))
	r.tick().at(slice).is(schema.CPUUsageUS, 3*second)
	r.write(used(slice, 11.5))
	r.tick().at(slice).is(schema.CPUUsageUS, 3.5*second)
}

func TestOuterAndInnerAreReadTogether(t *testing.T) {
	r := skipping(t, used(slice, 10), used(rootless, 7), in(slice, "memory.current", "900"), in(rootless, "memory.current", "600"))
	r.write(used(slice, 11), in(slice, "memory.current", "700"), in(rootless, "memory.current", "400"))
	r.tick().at(slice).is(schema.MemUsageBytes, 300)
}

func TestContainerOwnsAllBelowIt(t *testing.T) {
	captured(t, used(dockerA, 5), used(dockerA+"/system.slice/a.service", 1), used(dockerA+"/"+dockerB, 2)).
		tick().count(1).at(dockerA).is(schema.CPUUsageUS, 5*second)
}

func TestRealNestedBooksBalance(t *testing.T) {
	r := live(t)
	unit := lab.NewCgroup(t, "/system.slice/runner.service", lab.Limits{})
	own := lab.NewCgroup(t, unit.Path+"/main", lab.Limits{})
	own.Start(lab.Work{})
	own.Freeze()
	r.tick()
	inner := lab.NewCgroup(t, unit.Path+lab.DockerPath("inner"), lab.Limits{})
	inner.Start(lab.Work{BurnFor: 100e6, Exit: true}).Wait()
	exit := r.awaitExit(inner.Path)
	inner.Remove()
	r.stop()
	r.tick().count(1).at(unit.Path).is(schema.CPUUsageUS, unit.Stat().OrZero(schema.CPUUsageUS)-exit.Values.OrZero(schema.CPUUsageUS))
}

func TestRealTreeIsTakenOutOfItsUnit(t *testing.T) {
	r := live(t)
	unit := lab.NewCgroup(t, "/system.slice/yarn.service", lab.Limits{})
	unit.Start(lab.Work{})
	tree := unit.Start(lab.Work{HoldBytes: 64 * mib, BurnFor: 200e6})
	unit.Freeze()
	r.config.Trees.Track = []string{strconv.Itoa(tree.Pid)}
	k, kernel := r.tick().count(2), unit.Stat()
	for _, field := range []schema.Field{schema.CPUUsageUS, schema.MemUsageBytes} {
		inner := k.containers[0].Values.OrZero(field)
		if k.at(unit.Path).is(field, max(0, kernel.OrZero(field)-inner)); inner < kernel.OrZero(field)/4 {
			t.Errorf("the tree's %s is %v of the unit's %v", field, inner, kernel.OrZero(field))
		}
	}
}
