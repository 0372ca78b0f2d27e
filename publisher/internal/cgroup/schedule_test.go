package cgroup_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/usagebus/usagebus/internal/test/lab"
	"github.com/usagebus/usagebus/publisher/internal/cgroup"
	"github.com/usagebus/usagebus/schema"
)

// templates are the files of a container on each cgroup version. # stands for a number that changes.
var templates = map[string]lab.Files{
	"v1": {
		"cpuacct/@/cpuacct.usage": "#000", "cpuacct/@/cpuacct.stat": "user #\nsystem #",
		"cpu/@/cpu.cfs_quota_us": "#", "cpu/@/cpu.cfs_period_us": "#", "cpu/@/cpu.shares": "#", "cpu/@/cpu.stat": "nr_periods #",
		"memory/@/memory.usage_in_bytes": "#0", "memory/@/memory.memsw.usage_in_bytes": "#00", "memory/@/memory.limit_in_bytes": "#0",
		"memory/@/memory.stat": "total_rss #\ntotal_swap #\ntotal_inactive_file #", "memory/@/memory.oom_control": "oom_kill #",
		"pids/@/pids.current": "#", "pids/@/pids.max": "#",
	},
	"v2": {
		"cgroup.controllers": "", "@/cpu.stat": "usage_usec #", "@/cpu.max": "# 1000", "@/cpu.weight": "#",
		"@/memory.current": "#0", "@/memory.max": "#0", "@/memory.stat": "anon #\ninactive_file #", "@/memory.swap.current": "#",
		"@/memory.events": "high #\nmax #\noom_kill #", "@/io.stat": "8:0 rbytes=#", "@/cpu.pressure": "some avg10=0.00 total=#",
		"@/pids.current": "#", "@/pids.max": "#",
	},
}

func writeContainer(t *testing.T, root, name, template string, number int) {
	path := strings.Replace(name, "@", lab.DockerPath("a"), 1)
	lab.Write(t, root, lab.Files{"sys/fs/cgroup/" + path: strings.ReplaceAll(template, "#", strconv.Itoa(number)) + "\n"})
}

func TestTheOrderOfRowsChangesNoSample(t *testing.T) {
	for version, files := range templates {
		for seed := range uint64(10) {
			t.Run(fmt.Sprint(version, " seed ", seed), func(t *testing.T) {
				random, root := rand.New(rand.NewPCG(seed, 0)), t.TempDir()
				for name, template := range files {
					writeContainer(t, root, name, template, 1)
				}
				inOrder := tickerAt(t, root, time.Hour)
				cgroup.ShuffleSources(t, random)
				shuffled := tickerAt(t, root, time.Hour)
				for n := 2; n < 16; n++ {
					got, want := shuffled().Containers[0], inOrder().Containers[0]
					if got.Values != want.Values {
						t.Fatalf("\n got %s\nwant %s", got.AppendJSON(nil), want.AppendJSON(nil))
					}
					for _, name := range slices.Sorted(maps.Keys(files)) {
						if random.IntN(2) == 0 {
							writeContainer(t, root, name, files[name], n)
						}
					}
				}
			})
		}
	}
}

// On a running kernel, some files are read only if another has shown that they matter.
func TestRealLimitsAreInTheFirstSampleInAnyOrderOfRows(t *testing.T) {
	lab.NewCgroup(t, lab.DockerPath("limited"), lab.Limits{CPUCores: 0.5, MemoryBytes: 64 << 20}).Start(lab.Work{})
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			cgroup.ShuffleSources(t, rand.New(rand.NewPCG(seed, 0)))
			values := &ticker(t, time.Hour)().Containers[0].Values
			for field, want := range map[schema.Field]float64{schema.CPUAllocCores: 0.5, schema.MemAllocBytes: 64 << 20} {
				if got := values.OrZero(field); got != want {
					t.Errorf("%s is %v, want %v", field, got, want)
				}
			}
		})
	}
}

func TestANewKeyDoesNotInheritItsFilesSchedule(t *testing.T) {
	const spare = schema.CPUStealUS // which no cgroup's file gives
	for _, file := range []string{"memory.events", "memory.stat"} {
		t.Run(file, func(t *testing.T) {
			root := t.TempDir()
			writeContainer(t, root, "@/cpu.stat", "usage_usec #", 0)
			cgroup.AddKey(t, file, "new", spare)
			tick := tickerAt(t, root, time.Hour)
			for n := 1; n <= 10; n++ {
				// The workload stops running half way, and the number goes on rising.
				writeContainer(t, root, "@/cpu.stat", "usage_usec #", min(n, 5))
				writeContainer(t, root, "@/"+file, "new #", n)
				if got := tick().Containers[0].Values.OrZero(spare); got != float64(n) {
					t.Fatalf("tick %d has %v", n, got)
				}
			}
		})
	}
}
