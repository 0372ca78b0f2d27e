package upgrade

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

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
		tick, tenant := must(strconv.Atoi(fields[0])), fields[1]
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

// expectWindowsToAddUp looks for repeated records where a report over whole days does not.
func (s *story) expectWindowsToAddUp() {
	var got, want time.Duration
	for _, used := range s.CPU {
		want += used
	}
	for _, path := range must(filepath.Glob(s.path("usage/*.window.*"))) {
		var lines io.Reader = bytes.NewReader(must(os.ReadFile(path)))
		if filepath.Ext(path) == ".gz" {
			lines = must(gzip.NewReader(lines))
		}
		for records := json.NewDecoder(lines); records.More(); {
			var record struct {
				Scope  schema.Type `json:"scope"`
				UsedUS int64       `json:"cpu_usage_us"`
			}
			check(records.Decode(&record))
			if record.Scope == schema.TypeContainer {
				got += time.Duration(record.UsedUS) * time.Microsecond
			}
		}
	}
	if got != want {
		s.t.Errorf("the log's windows add up to %v, and the truth is %v", got, want)
	}
}
