package e2e

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/usagebus/usagebus/internal/test/lab"
	"github.com/usagebus/usagebus/internal/test/must"
	"github.com/usagebus/usagebus/schema"
)

const tolerance = 0.02

// Each publisher here reads the same kernel. So with two, amounts double and shares stay.
func TestSharesAreWhatTheKernelCounted(t *testing.T) {
	t.Parallel()
	burner, burnerID := startContainer(t, "burner", lab.Limits{CPUCores: 0.5}, lab.Work{Burn: true})
	holder, holderID := startContainer(t, "holder", lab.Limits{}, lab.Work{HoldBytes: 512 << 20})
	holder.Freeze()
	cpus, memory := nodeTotals(t)

	s := newSite(t)
	file := sharesFile{t: t, path: filepath.Join(t.TempDir(), "shares.log")}
	s.startBroker()
	s.start("usagebus-shares", "--out", file.path)

	for _, nodes := range []float64{1, 2} {
		s.start("usagebus-publisher", fmt.Sprint("--node=node-", nodes))
		var held share
		lab.Eventually(t, fmt.Sprint(nodes, " nodes in the shares"), func() bool {
			held = file.last(holderID)
			return held.mebibytes > (nodes-0.5)*512
		})
		workingSet := holder.Stat().OrZero(schema.MemWorkingSetBytes)
		expectNear(t, "MiB held", held.mebibytes, nodes*workingSet/(1<<20))
		expectNear(t, "memory share", held.memory, workingSet/memory)
		expectNear(t, "the holder's dominant share", held.dominant, workingSet/memory)

		// The shares and this test read the counter at different moments. That
		// error shrinks as the window grows, while a wrong rate stays wrong.
		first, counted, start := file.awaitTick(burnerID), burner.Stat().OrZero(schema.CPUUsageUS), time.Now()
		var burned share
		var cores float64
		for agreed := false; !agreed && time.Since(start) < lab.Patience/2; {
			last := file.awaitTick(burnerID)
			cores = (burner.Stat().OrZero(schema.CPUUsageUS) - counted) / float64(time.Since(start).Microseconds())
			burned = mean(file.rows(burnerID)[first:last])
			agreed = last-first >= 3 && near(burned.cores, nodes*cores) && near(burned.cpu, cores/cpus)
		}
		expectNear(t, "cores", burned.cores, nodes*cores)
		expectNear(t, "CPU share", burned.cpu, cores/cpus)
		if cores > 0.55 {
			t.Errorf("the burner used %.3f cores, but is held to half of one", cores)
		}
	}
}

func near(got, want float64) bool { return want > 0 && math.Abs(got-want) <= tolerance*want }

func expectNear(t *testing.T, what string, got, want float64) {
	t.Helper()
	t.Logf("%s: ours %.5g, the kernel's %.5g", what, got, want)
	if !near(got, want) {
		t.Errorf("%s: more than %g%% apart", what, 100*tolerance)
	}
}

func nodeTotals(t *testing.T) (cpus, memoryBytes float64) {
	t.Helper()
	proc, err := procfs.NewDefaultFS()
	must.Succeed(t, err)
	stat, err := proc.Stat()
	must.Succeed(t, err)
	memory, err := proc.Meminfo()
	must.Succeed(t, err)
	return float64(len(stat.CPU)), float64(*memory.MemTotalBytes)
}

// share is the numbers of one line of the shares file.
type share struct{ cores, mebibytes, cpu, memory, dominant float64 }

func mean(rows []share) (m share) {
	for _, row := range rows {
		m.cores += row.cores / float64(len(rows))
		m.cpu += row.cpu / float64(len(rows))
	}
	return m
}

// sharesFile reads the default format as people's scripts do, by splitting on #.
type sharesFile struct {
	t    *testing.T
	path string
}

func (f sharesFile) rows(tenant string) []share {
	f.t.Helper()
	text, _ := os.ReadFile(f.path) // empty until the program has made it
	var rows []share
	for line := range strings.Lines(string(text)) {
		if columns := strings.Split(line, "#"); len(columns) == 8 && columns[1] == tenant {
			var row share
			_, err := fmt.Sscan(strings.Join(columns[3:], " "), &row.cores, &row.mebibytes, &row.cpu, &row.memory, &row.dominant)
			must.Succeed(f.t, err)
			rows = append(rows, row)
		}
	}
	return rows
}

func (f sharesFile) last(tenant string) share {
	if rows := f.rows(tenant); len(rows) > 0 {
		return rows[len(rows)-1]
	}
	return share{}
}

// awaitTick waits for the tenant's next row, and returns how many it then has.
func (f sharesFile) awaitTick(tenant string) int {
	f.t.Helper()
	before, now := len(f.rows(tenant)), 0
	lab.Eventually(f.t, "the next tick", func() bool {
		now = len(f.rows(tenant))
		return now > before
	})
	return now
}
