package health

import (
	"net/http"
	"slices"
	"strings"

	"github.com/prometheus/procfs"

	"github.com/usagebus/usagebus/internal/text/promtext"
)

// Label tells apart metrics of one name. It is an alias, so that the public API can have the same type.
type Label = struct{ Name, Value string }

type metric struct {
	name   string
	kind   promtext.Kind
	help   string
	labels []Label
	read   func() float64
}

// Counter adds the metric usagebus_<name>. read is called from other goroutines.
func (m *Monitor) Counter(name, help string, read func() float64, labels ...Label) {
	m.add(metric{"usagebus_" + name, promtext.Counter, help, labels, read})
}

// Gauge is Counter for a figure that can fall.
func (m *Monitor) Gauge(name, help string, read func() float64, labels ...Label) {
	m.add(metric{"usagebus_" + name, promtext.Gauge, help, labels, read})
}

func (m *Monitor) add(added metric) {
	if m != nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.metrics = append(m.metrics, added)
	}
}

func (m *Monitor) serveMetrics(w http.ResponseWriter, _ *http.Request) {
	m.mu.Lock()
	metrics := slices.Concat(processMetrics(), m.metrics)
	m.mu.Unlock()
	slices.SortStableFunc(metrics, func(a, b metric) int { return strings.Compare(a.name, b.name) })
	w.Header().Set("Content-Type", promtext.ContentType)
	var page promtext.Writer
	page.Reset(w)
	for _, metric := range metrics {
		var labels promtext.Labels
		for _, label := range metric.labels {
			labels = labels.With(label.Name, label.Value)
		}
		page.Begin(promtext.Family{Name: metric.name, Kind: metric.kind, Help: metric.help})
		page.Sample(labels, metric.read())
	}
	_ = page.Flush() // It fails only when the client has left.
}

// processMetrics returns none where there is no /proc.
func processMetrics() []metric {
	self, err := procfs.Self()
	if err != nil {
		return nil
	}
	stat, _ := self.Stat()
	files, _ := self.FileDescriptorsLen()
	return []metric{
		{"process_cpu_seconds_total", promtext.Counter, "CPU time used.", nil, stat.CPUTime},
		{"process_resident_memory_bytes", promtext.Gauge, "Resident memory.", nil, func() float64 { return float64(stat.ResidentMemory()) }},
		{"process_open_fds", promtext.Gauge, "Open descriptors.", nil, func() float64 { return float64(files) }},
	}
}
