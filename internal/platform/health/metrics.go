package health

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/prometheus/procfs"
)

// Label tells apart metrics of one name. Its value is ours, and printable.
type Label struct{ Name, Value string }

type metric struct {
	name, kind, help string
	labels           []Label
	read             func() float64
}

// Counter adds the metric usagebus_<name>. read is called from other goroutines.
func (m *Monitor) Counter(name, help string, read func() float64, labels ...Label) {
	m.add(metric{"usagebus_" + name, "counter", help, labels, read})
}

// Gauge is Counter for a figure that can fall.
func (m *Monitor) Gauge(name, help string, read func() float64, labels ...Label) {
	m.add(metric{"usagebus_" + name, "gauge", help, labels, read})
}

func (m *Monitor) add(added metric) {
	if m != nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.metrics = append(m.metrics, added)
	}
}

// serveMetrics formats the text itself, as client_golang's protobuf would add a sixth to every daemon's memory.
func (m *Monitor) serveMetrics(w http.ResponseWriter, _ *http.Request) {
	m.mu.Lock()
	metrics := slices.Concat(processMetrics(), m.metrics)
	m.mu.Unlock()
	slices.SortStableFunc(metrics, func(a, b metric) int { return strings.Compare(a.name, b.name) })
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	for i, metric := range metrics {
		if i == 0 || metrics[i-1].name != metric.name {
			_, _ = fmt.Fprintf(w, "# HELP %s %s\n# TYPE %[1]s %[3]s\n", metric.name, metric.help, metric.kind)
		}
		series, pairs := metric.name, []string(nil)
		for _, label := range metric.labels {
			pairs = append(pairs, fmt.Sprintf("%s=%q", label.Name, label.Value))
		}
		if pairs != nil {
			series += "{" + strings.Join(pairs, ",") + "}"
		}
		_, _ = fmt.Fprintln(w, series, metric.read())
	}
}

// processMetrics has none where there is no /proc.
func processMetrics() []metric {
	self, err := procfs.Self()
	if err != nil {
		return nil
	}
	stat, _ := self.Stat()
	files, _ := self.FileDescriptorsLen()
	return []metric{
		{"process_cpu_seconds_total", "counter", "CPU time used.", nil, stat.CPUTime},
		{"process_resident_memory_bytes", "gauge", "Resident memory.", nil, func() float64 { return float64(stat.ResidentMemory()) }},
		{"process_open_fds", "gauge", "Open descriptors.", nil, func() float64 { return float64(files) }},
	}
}
