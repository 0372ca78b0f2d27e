package upgrade

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/usagebus/usagebus/internal/test/must"
	"github.com/usagebus/usagebus/schema"
)

// expectSharesToGoOn checks that no tick's number comes again, as it would if lines were repeated or the state lost.
func (s *story) expectSharesToGoOn() {
	var lastTick int
	var tenants []string
	for line := range strings.Lines(s.text("shares.log")) {
		fields := strings.Split(line, "#")
		if len(fields) == 1 {
			continue // A tick with no tenants is a row of dashes.
		}
		tick, tenant := must.Get(strconv.Atoi(fields[0])), fields[1]
		if tick > lastTick {
			lastTick, tenants = tick, nil
		}
		if tick < lastTick || slices.Contains(tenants, tenant) {
			s.t.Errorf("after tick %d, the shares have %q", lastTick, line)
			return
		}
		tenants = append(tenants, tenant)
	}
	if !slices.Contains(tenants, "last") {
		s.t.Errorf("the shares end with the tenants %q", tenants)
	}
}

// logRecord is a window or a summary.
type logRecord struct {
	Scope      schema.Type `json:"scope"`
	Name       string      `json:"name"`
	UsedUS     int64       `json:"cpu_usage_us"`
	MostMemory float64     `json:"mem_working_set_bytes_max"`
}

// records reads one kind of record from the open and the closed days.
func (s *story) records(kind string) (all []logRecord) {
	for _, path := range must.Get(filepath.Glob(s.path("usage/*." + kind + ".*"))) {
		var lines io.Reader = bytes.NewReader(must.Get(os.ReadFile(path)))
		if filepath.Ext(path) == ".gz" {
			lines = must.Get(gzip.NewReader(lines))
		}
		for decoder := json.NewDecoder(lines); decoder.More(); {
			var record logRecord
			must.Do(decoder.Decode(&record))
			all = append(all, record)
		}
	}
	return all
}

// expectWindowsToAddUp looks for repeated records where a report over whole days does not.
func (s *story) expectWindowsToAddUp() {
	var got, want time.Duration
	for _, used := range s.CPU {
		want += used
	}
	for _, window := range s.records("window") {
		if window.Scope == schema.TypeContainer {
			got += time.Duration(window.UsedUS) * time.Microsecond
		}
	}
	if got != want {
		s.t.Errorf("the log's windows add up to %v, and the truth is %v", got, want)
	}
}

// expectAWholeSummary shows that the log's checkpoint was read. Its totals cannot, as a log makes those again without one.
func (s *story) expectAWholeSummary() {
	summaries := slices.DeleteFunc(s.records("summary"), func(r logRecord) bool { return r.Name != "cache" })
	// The figure has five digits.
	if len(summaries) != 1 || math.Round(summaries[0].MostMemory/mib) != 900 {
		s.t.Errorf("the cache had 900 MiB before the upgrade, and its summaries are %+v", summaries)
	}
}
