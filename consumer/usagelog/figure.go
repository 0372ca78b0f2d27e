package usagelog

// Figure is one of a record's numbers. docs/reference/log.md says what each means.
type Figure uint8

// The figures.
const (
	Seconds Figure = iota
	UnobservedSeconds
	CPUUsageUS
	UnattributedCPUUS
	CPUPeriods
	CPUThrottledPeriods
	CPUCoresMax
	CPUAllocCores
	CPUAllocCoreSeconds
	CPUUnallocCoreSeconds
	MemByteSeconds
	MemWorkingSetMax
	MemWorkingSetPeak
	MemPeakBytes
	MemAllocBytes
	MemAllocByteSeconds
	MemUnallocByteSeconds
	IOReadBytes
	IOWriteBytes
	NetRxBytes
	NetTxBytes
	OOMKills
	figures
)

var figureNames = [figures]string{
	Seconds: "seconds", UnobservedSeconds: "unobserved_seconds", UnattributedCPUUS: "unattributed_cpu_us",
	CPUUsageUS: "cpu_usage_us", CPUPeriods: "cpu_periods", CPUThrottledPeriods: "cpu_throttled_periods", CPUCoresMax: "cpu_cores_max",
	CPUAllocCores: "cpu_alloc_cores", CPUAllocCoreSeconds: "cpu_alloc_core_seconds", CPUUnallocCoreSeconds: "cpu_unalloc_core_seconds",
	MemByteSeconds: "mem_byte_seconds", MemWorkingSetMax: "mem_working_set_bytes_max", MemWorkingSetPeak: "mem_working_set_peak_bytes",
	MemPeakBytes: "mem_peak_bytes", MemAllocBytes: "mem_alloc_bytes", MemAllocByteSeconds: "mem_alloc_byte_seconds", MemUnallocByteSeconds: "mem_unalloc_byte_seconds",
	IOReadBytes: "io_read_bytes", IOWriteBytes: "io_write_bytes", NetRxBytes: "net_rx_bytes", NetTxBytes: "net_tx_bytes", OOMKills: "oom_kills",
}

var figureNamed = func() map[string]Figure {
	named := map[string]Figure{}
	for figure, name := range figureNames {
		named[name] = Figure(figure)
	}
	return named
}()

func (f Figure) String() string { return figureNames[f] }

// Figures are a record's numbers, each of them present or absent.
type Figures struct {
	values [figures]float64
	known  uint32
}

// Get returns a figure, and whether it is present.
func (f *Figures) Get(figure Figure) (float64, bool) {
	return f.values[figure], f.known&(1<<figure) != 0
}

// OrZero returns a figure, or 0 when it is absent.
func (f *Figures) OrZero(figure Figure) float64 { return f.values[figure] }
