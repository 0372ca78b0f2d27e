package publisher_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/usagebus/usagebus/internal/test/lab"
	"github.com/usagebus/usagebus/schema"
)

func TestMemoryEventsAreReadWithNoOOMKill(t *testing.T) {
	events := func(n int) lab.Files {
		return in(dockerA, "memory.events", fmt.Sprintf("low 0\nhigh %d\nmax %d\noom 0\noom_kill 0", 10*n, n))
	}
	r := skipping(t, used(dockerA, 1), events(0))
	for n := 1; n < 5; n++ {
		r.write(used(dockerA, float64(1+n)), events(n))
		r.tick().at(dockerA).is(schema.MemHighEvents, float64(10*n)).is(schema.MemMaxEvents, float64(n))
	}
}

func TestAnInnersMemoryEventsAreTakenOutButNotItsPidsLimit(t *testing.T) {
	k := captured(t, used(slice, 10), used(rootless, 7),
		in(slice, "memory.events", "high 9\nmax 5", "pids.max", "100"),
		in(rootless, "memory.events", "high 7\nmax 1", "pids.max", "30"),
	).tick()
	k.at(slice).is(schema.MemHighEvents, 2).is(schema.MemMaxEvents, 4).is(schema.PidsLimit, 100)
	k.at(rootless).is(schema.MemHighEvents, 7).is(schema.MemMaxEvents, 1).is(schema.PidsLimit, 30)
}

func TestRealMemoryEventsRiseInEveryTick(t *testing.T) {
	lab.NeedPrivateHost(t)
	if !lab.V2() {
		t.Skip("only cgroup v2 has memory.events")
	}
	for key, field := range map[string]schema.Field{"high": schema.MemHighEvents, "max": schema.MemMaxEvents} {
		t.Run(key, func(t *testing.T) {
			// The workload reads a disk whose cache does not fit in its limit.
			disk := lab.NewDisk(t, 48*mib)
			group := lab.NewCgroup(t, lab.DockerPath(key), lab.Limits{})
			dir := lab.Mountpoint + group.Path
			lab.Write(t, dir, lab.Files{"memory." + key: strconv.Itoa(32 * mib)})
			group.Start(lab.Work{File: disk.Path, ReadBytes: 48 * mib, Repeat: true})

			r, published := live(t), 0.0
			for n := range 8 {
				var before float64
				lab.Eventually(t, "more events", func() bool {
					before = memoryEvents(t, dir, key)
					return before > published
				})
				published = r.tick().at(group.Path).is(schema.OOMKills, 0).Values.OrZero(field)
				if after := memoryEvents(t, dir, key); published < before || published > after {
					t.Fatalf("tick %d has %v, while the kernel's count went from %v to %v", n, published, before, after)
				}
				t.Log(published)
			}
		})
	}
}

func memoryEvents(t *testing.T, dir, key string) (count float64) {
	text, err := os.ReadFile(filepath.Join(dir, "memory.events"))
	if err != nil {
		t.Fatal(err)
	}
	_, rest, _ := strings.Cut(string(text), "\n"+key+" ")
	if _, err := fmt.Sscan(rest, &count); err != nil {
		t.Fatal(err)
	}
	return count
}

func TestRealPidsLimitOfARestingContainer(t *testing.T) {
	r := live(t)
	r.config.Interval, r.config.MaxStale = 10*time.Millisecond, 20*time.Millisecond
	group := lab.NewCgroup(t, lab.DockerPath("pids"), lab.Limits{})
	group.Start(lab.Work{})
	group.Freeze()
	dir := filepath.Join(lab.Mountpoint, "pids", group.Path)
	if lab.V2() {
		dir = filepath.Join(lab.Mountpoint, group.Path)
	}
	// staysAt lets the container come to rest, when its settings are read only after a write.
	staysAt := func(want float64) {
		t.Helper()
		for range 4 {
			time.Sleep(r.config.MaxStale)
			r.tick().at(group.Path).is(schema.PidsLimit, want)
		}
	}
	staysAt(absent)
	lab.Write(t, dir, lab.Files{"pids.max": "50"})
	staysAt(50)
	lab.Write(t, dir, lab.Files{"pids.max": "max"})
	staysAt(absent)
}

// On v1, systemd adds a unit to a hierarchy only when it is given a setting there.
func TestRealSettingInAHierarchyThatIsJoinedLater(t *testing.T) {
	r := live(t)
	if lab.V2() {
		t.Skip("cgroup v2 has one hierarchy")
	}
	r.config.Interval, r.config.MaxStale = 10*time.Millisecond, 20*time.Millisecond
	group := lab.NewCgroup(t, lab.DockerPath("late"), lab.Limits{})
	process := group.Start(lab.Work{})
	group.Freeze()
	top := filepath.Join(lab.Mountpoint, "pids")
	lab.Write(t, top, lab.Files{"cgroup.procs": strconv.Itoa(process.Pid)})
	if err := os.Remove(filepath.Join(top, group.Path)); err != nil {
		t.Fatal(err)
	}
	for range 5 {
		time.Sleep(r.config.MaxStale)
		r.tick().at(group.Path).is(schema.PidsLimit, absent)
	}
	lab.Write(t, top, lab.Files{group.Path + "/pids.max": "50"})
	time.Sleep(r.config.MaxStale)
	r.tick().at(group.Path).is(schema.PidsLimit, 50)
}
