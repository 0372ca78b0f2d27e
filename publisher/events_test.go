package publisher_test

import (
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/usagebus/usagebus/internal/test/lab"
	"github.com/usagebus/usagebus/schema"
)

func (k tick) happened(want ...schema.Event) tick {
	k.t.Helper()
	var got []schema.Event
	for _, e := range k.events {
		got = append(got, e.Event)
	}
	if !slices.Equal(got, want) {
		k.t.Fatalf("the events are %v, want %v", got, want)
	}
	return k
}

// awaitExit ticks until a workload has its exit.
func (r *rig) awaitExit(cgroup string) (exit sample) {
	r.t.Helper()
	lab.Eventually(r.t, "the exit of "+cgroup, func() bool {
		for _, exit = range r.tick().events {
			if exit.Event == schema.EventExit && exit.Cgroup == cgroup {
				return true
			}
		}
		return false
	})
	return exit
}

func TestLifeOfAContainer(t *testing.T) {
	r := captured(t, used(dockerA, 100))
	first := r.tick().happened()
	r.write(used(dockerB, 2))
	if start := r.tick().happened(schema.EventStart).events[0]; start.StartUptimeUS <= first.node.UptimeUS || start.ID != idB[:12] {
		t.Errorf("the start is %s", start.AppendJSON(nil))
	}
	r.remove(dockerB)
	if exit := r.tick().count(1).happened(schema.EventExit).events[0].is(schema.CPUUsageUS, 2*second); exit.Final {
		t.Error("the exit of a container that vanished is final")
	}
	r.write(in(dockerA, "cgroup.events", "populated 0"), used(dockerA, 101))
	r.tick().happened()
	if exit := r.tick().count(0).happened(schema.EventExit).events[0].is(schema.CPUUsageUS, 101*second); !exit.Final {
		t.Error("the exit of a container that stayed empty is not final")
	}
	r.remove(dockerA)
	r.tick().happened()
}

func TestContainerFoundLaterStartedWithItsOldestProcess(t *testing.T) {
	stat := func(pid, jiffies int) lab.Files {
		return under(fmt.Sprint("proc/", pid), "stat", fmt.Sprintf(
			"%d (a b) S 1 1 1 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 %d 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 17 0 0 0 0 0 0 0 0 0 0 0 0 0 0", pid, jiffies))
	}
	r := captured(t, in(dockerA, "cgroup.procs", "7"), in(dockerA+"/below", "cgroup.procs", "9"), stat(7, 500), stat(9, 300))
	r.tick() // a new folder's first tick is a baseline, with no starts
	if got := r.tick().at(dockerA); got.StartUptimeUS != 3*second {
		t.Errorf("start_uptime_us is %d", got.StartUptimeUS)
	}
}

func TestOOMKillsAreRises(t *testing.T) {
	kills := func(container, node int) []lab.Files {
		return []lab.Files{in(dockerA, "memory.events", fmt.Sprint("oom 13\noom_kill ", container)), under("proc", "vmstat", fmt.Sprint("oom_kill ", node))}
	}
	r := captured(t, kills(0, 10)...)
	r.tick()
	r.write(kills(3, 13)...)
	r.tick().happened(schema.EventOOM, schema.EventOOM, schema.EventOOM)
	r.stop()
	r.tick().happened()

	r.write(kills(4, 13)...) // the kill came between the node's reading and the container's
	r.tick().happened(schema.EventOOM)
	r.write(kills(4, 14)...)
	r.tick().happened()

	r.write(kills(4, 15)...)
	if e := r.tick().happened(schema.EventOOM).events[0]; e.ID != "" {
		t.Errorf("a kill that no cgroup explains is given to %s", e.ID)
	}
}

func TestV1KeepsTheKillsOfARemovedChild(t *testing.T) {
	dir := "memory/" + dockerA
	r := captured(t, in(dir, "memory.oom_control", "oom_kill 0"), in(dir+"/step", "memory.oom_control", "oom_kill 2"))
	r.tick()
	r.remove(dir + "/step")
	r.tick().happened().at(dockerA).is(schema.OOMKills, 2)
	r.write(in(dir, "memory.oom_control", "oom_kill 1"))
	r.tick().happened(schema.EventOOM).at(dockerA).is(schema.OOMKills, 3)
}

func TestRealShortJobsHaveFinalExits(t *testing.T) {
	r := live(t)
	r.tick()
	for i := range 3 {
		job := lab.NewCgroup(t, lab.DockerPath(fmt.Sprint("job", i)), lab.Limits{})
		job.Start(lab.Work{HoldBytes: 8 * mib, BurnFor: 50 * time.Millisecond, Exit: true}).Wait()
		exit := r.awaitExit(job.Path)
		kernel := job.Stat()
		exit.is(schema.CPUUsageUS, kernel.OrZero(schema.CPUUsageUS)).is(schema.MemPeakBytes, kernel.OrZero(schema.MemPeakBytes))
		if !exit.Final || exit.Values.OrZero(schema.MemPeakBytes) < 8*mib {
			t.Errorf("the exit is %s", exit.AppendJSON(nil))
		}
		job.Remove()
		if slices.ContainsFunc(r.tick().events, func(e sample) bool { return e.Cgroup == job.Path }) {
			t.Error("its removal made another event")
		}
	}
}

func TestRealJobBetweenTwoTicks(t *testing.T) {
	r := live(t)
	r.tick()
	job := lab.NewCgroup(t, lab.DockerPath("brief"), lab.Limits{})
	job.Start(lab.Work{BurnFor: 50 * time.Millisecond, Exit: true}).Wait()
	time.Sleep(time.Second) // ample for the notification, which only a tick would show
	job.Remove()
	events := slices.DeleteFunc(r.tick().count(0).events, func(e sample) bool { return e.ID == "" })
	if len(events) != 2 || events[0].Event != schema.EventStart || !events[1].Final || events[1].Values.OrZero(schema.CPUUsageUS) < 50e3 {
		t.Errorf("the events are %v", events)
	}
}

func TestRealOOMKillGivesOneEvent(t *testing.T) {
	for name, survives := range map[string]bool{"the container lives on": true, "the container dies of it": false} {
		t.Run(name, func(t *testing.T) {
			r := live(t)
			r.tick()
			container := lab.NewCgroup(t, lab.DockerPath(name), lab.Limits{MemoryBytes: 64 * mib})
			if survives {
				container.Start(lab.Work{})
				r.tick()
			}
			container.Start(lab.Work{OOM: true}).Wait()
			kills := func(k tick) int {
				return len(slices.DeleteFunc(k.events, func(e sample) bool { return e.Event != schema.EventOOM || e.Cgroup != container.Path }))
			}
			if n := kills(r.tick()); n != 1 {
				t.Errorf("%d oom events in the next tick", n)
			}
			container.Remove()
			if n := kills(r.tick()) + kills(r.tick()); n != 0 {
				t.Errorf("%d more oom events later", n)
			}
		})
	}
}

func TestEverythingAppearsWithoutWatchesOrDescriptors(t *testing.T) {
	r := live(t)
	if os.Getenv(starvedVariable) == "" {
		// The limits of a new user namespace are ours to lower, unlike the machine's.
		script := `echo 0 >/proc/sys/user/max_inotify_watches && ulimit -n 64 && exec "$0" -test.run "^$1\$"`
		t.Setenv(starvedVariable, "1")
		if starved := lab.Start(t, "unshare", "--map-root-user", "sh", "-c", script, os.Args[0], t.Name()); starved.Wait() != 0 {
			t.Fatal("the starved run failed")
		} else {
			starved.WaitFor("polling for cgroups")
		}
		return
	}
	r.tick()
	container := lab.NewCgroup(t, lab.DockerPath("starved"), lab.Limits{})
	process := container.Start(lab.Work{})
	if got := r.tick().at(container.Path); !got.Values.Has(schema.MemWorkingSetBytes) {
		t.Errorf("the sample is %s", got.AppendJSON(nil))
	}
	process.Signal(os.Kill)
	process.Wait()
	if exit := r.awaitExit(container.Path); !exit.Final {
		t.Error("the exit is not final")
	}
}

const starvedVariable = "TEST_STARVED"
