package main

import (
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"text/tabwriter"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/usagebus/usagebus/internal/lab"
)

// row is a scenario with its trials.
type row struct {
	scenario
	trials []trial
}

func (r row) median(of func(trial) float64) float64 {
	var values []float64
	for _, t := range r.trials {
		values = append(values, of(t))
	}
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

// report prints the table, and fails if a target was missed.
func report(out io.Writer, rows []row) error {
	fmt.Fprintf(out, "%s\nCPU in ms per second; memory in MiB, resident + kernel\n\n", machine())
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "scenario\tcontainers\tfloor\tnetdata CPU\tour CPU\tratio\ttarget\tnetdata memory\tour memory")
	var misses []error
	for _, r := range rows {
		// Speed drifts between trials, so each ratio is taken within one.
		ratio := r.median(func(t trial) float64 { return t.Netdata.CPUMS / t.Ours.CPUMS })
		verdict := "none"
		if r.CPUTarget > 0 {
			verdict = fmt.Sprintf("%g, met", r.CPUTarget)
		}
		if ratio < r.CPUTarget {
			verdict = fmt.Sprintf("%g, MISSED", r.CPUTarget)
			misses = append(misses, fmt.Errorf("%s: %.2f times less CPU than netdata, and the target is %g", r.Name, ratio, r.CPUTarget))
		}
		fmt.Fprintf(table, "%s\t%d\t%.1f\t%.1f\t%.1f\t%.1f\t%s\t%.0f + %.0f\t%.0f + %.0f\n", r.Name, r.Containers,
			r.median(func(t trial) float64 { return t.FloorMS }),
			r.median(func(t trial) float64 { return t.Netdata.CPUMS }),
			r.median(func(t trial) float64 { return t.Ours.CPUMS }),
			ratio, verdict,
			r.median(func(t trial) float64 { return t.Netdata.ResidentMiB }),
			r.median(func(t trial) float64 { return t.Netdata.KernelMiB }),
			r.median(func(t trial) float64 { return t.Ours.ResidentMiB }),
			r.median(func(t trial) float64 { return t.Ours.KernelMiB }))
	}
	return errors.Join(append(misses, table.Flush())...)
}

func machine() string {
	processor := runtime.GOARCH
	if proc, err := procfs.NewDefaultFS(); err == nil {
		if cpus, _ := proc.CPUInfo(); len(cpus) > 0 {
			processor = cpus[0].ModelName
		}
	}
	var system unix.Utsname
	_ = unix.Uname(&system)
	layout := "hybrid cgroups"
	if lab.V2() {
		layout = "cgroup v2"
	}
	return fmt.Sprintf("%s, %d CPUs, Linux %s, %s", processor, runtime.NumCPU(), unix.ByteSliceToString(system.Release[:]), layout)
}
