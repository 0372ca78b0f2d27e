package cgroup

import "github.com/usagebus/usagebus/schema"

// splitGauges can be split between an outer workload and its inners.
var splitGauges = []schema.Field{
	schema.MemUsageBytes, schema.MemWorkingSetBytes, schema.MemAnonBytes, schema.MemFileBytes, schema.MemSwapBytes,
	schema.Pids, schema.MemAllocBytes, schema.CPUAllocCores,
}

// subtractGauges takes a present inner's memory, tasks and allocation out of its outer's.
func subtractGauges(outer, inner *schema.Values) {
	for _, f := range splitGauges {
		if value, known := outer.Get(f); known {
			outer.Set(f, max(0, value-inner.OrZero(f)))
		}
	}
}
