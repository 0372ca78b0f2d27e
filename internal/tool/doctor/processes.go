package doctor

import (
	"path/filepath"

	"github.com/prometheus/procfs"

	"github.com/usagebus/usagebus/schema"
)

// processes is procfs's reading of a cgroup's processes, added up.
type processes struct {
	values schema.Values
	count  int
	// repeated is resident memory beyond each process's proportional share of it.
	repeated float64
	// unreadable counts the processes whose memory map we may not read.
	unreadable int
}

func readProcesses(rootfs string, pids []int) (sum processes) {
	proc, err := procfs.NewFS(filepath.Join(rootfs, "proc"))
	if err != nil {
		return sum
	}
	for _, pid := range pids {
		if process, err := proc.Proc(pid); err == nil {
			sum.add(process)
		}
	}
	return sum
}

func (sum *processes) add(process procfs.Proc) {
	defer func() { _ = recover() }() // procfs can panic on a captured file that is cut short.
	stat, err := process.Stat()
	if err != nil {
		return
	}
	status, err := process.NewStatus()
	if err != nil {
		return
	}
	const jiffyUS = 1e4
	sum.count++
	sum.values.Add(schema.CPUUsageUS, jiffyUS*(float64(stat.UTime+stat.STime)+float64(stat.CUTime+stat.CSTime)))
	sum.values.Add(schema.Pids, float64(stat.NumThreads))
	sum.values.Add(schema.MemUsageBytes, float64(status.VmRSS))
	sum.values.Add(schema.MemAnonBytes, float64(status.RssAnon))
	sum.values.Add(schema.MemFileBytes, float64(status.RssFile+status.RssShmem))
	sum.values.Add(schema.MemSwapBytes, float64(status.VmSwap))
	if maps, err := process.ProcSMapsRollup(); err == nil {
		sum.repeated += float64(maps.Rss) - float64(maps.Pss)
	} else if status.VmRSS > 0 {
		sum.unreadable++
	}
}
