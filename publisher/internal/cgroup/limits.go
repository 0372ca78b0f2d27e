package cgroup

import (
	"math"

	"github.com/usagebus/usagebus/schema"
)

// memoryLimit is the tightest limit that the cgroup's own files tell of.
func (r *reading) memoryLimit() (float64, bool) {
	own, hasOwn := r.values.Get(schema.MemAllocBytes)
	inherited, hasInherited := r.get(inheritedLimit)
	if hasInherited && (!hasOwn || inherited < own) {
		return inherited, true
	}
	return own, hasOwn
}

// derive turns a workload's reading, and its ancestors' limits, into fields.
func (w *workload) derive(v *schema.Values, onlineCPUs float64) {
	r := w.reader
	*v = r.values
	if workingSet, known := r.workingSet(); known {
		v.Set(schema.MemWorkingSetBytes, workingSet)
	}
	if usage, known := v.Get(schema.MemUsageBytes); known {
		if both, known := r.get(memoryAndSwap); known {
			v.Set(schema.MemSwapBytes, max(0, both-usage))
		}
		// The peak is read less often than the usage.
		if peak, known := v.Get(schema.MemPeakBytes); known && usage > peak {
			v.Set(schema.MemPeakBytes, usage)
			r.values.Set(schema.MemPeakBytes, usage)
		}
	}
	if cores, known := r.quotaCores(); known {
		v.Set(schema.CPUAllocCores, cores)
	} else if cpus, known := r.get(allowedCPUs); known && w.group.match.OwnsCPUs {
		v.Set(schema.CPUAllocCores, cpus)
	}
	w.deriveLimits(v, onlineCPUs)
}

// deriveLimits is apart from derive, as an ancestor's memory moves while the workload's stands still.
func (w *workload) deriveLimits(v *schema.Values, onlineCPUs float64) {
	// Set leaves a field absent for infinity and for -1.
	cores, bytes, ratio := math.Inf(1), math.Inf(1), -1.0
	cpus, allCPUs := math.Inf(1), onlineCPUs
	for g := w.group; g != nil; g = g.parent {
		r := g.reader
		if g == w.group {
			r = w.reader // If the workload has ended, the group has its successor's reader.
		}
		if quota, limited := r.quotaCores(); limited {
			cores = min(cores, quota)
		}
		if allowed, known := r.get(allowedCPUs); known {
			cpus = min(cpus, allowed)
			allCPUs = max(allCPUs, allowed)
		}
		if limit, limited := r.memoryLimit(); limited {
			bytes = min(bytes, limit)
			if used, known := r.unreclaimable(); known && limit > 0 {
				ratio = max(ratio, used/limit)
			}
		}
	}
	// A cpuset of every CPU is no limit. If the node does not say how many it has, any cpuset is one.
	if cpus < allCPUs || onlineCPUs == 0 {
		cores = min(cores, cpus)
	}
	v.Set(schema.CPULimitCores, cores)
	v.Set(schema.MemLimitBytes, bytes)
	v.Set(schema.MemLimitRatio, ratio)
}
