package lab

import (
	"encoding/json"
	"math"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/usagebus/usagebus/internal/test/must"
)

// Bill is what `usagebus report` says of CPU time.
type Bill struct {
	// CPU is by the value of the key that tells the rows apart.
	CPU map[string]time.Duration
	// Holes are the notes that name a hole.
	Holes []string
}

// ReadBill runs a usagebus program's report on a log, by "tenant" or by "name". It fails
// the test unless the status is 3 for a report that names a hole, and 0 for any other.
func ReadBill(t testing.TB, usagebus, logDir, by string) Bill {
	t.Helper()
	report := StartCommand(t, exec.Command(usagebus, "report", "--dir", logDir, "--by", by, "--format=json", "--tz=UTC"))
	status := report.Wait()
	bill := Bill{CPU: map[string]time.Duration{}}
	for line := range strings.Lines(report.Stderr()) {
		if strings.HasPrefix(line, "Hole:") {
			bill.Holes = append(bill.Holes, strings.TrimSpace(line))
		}
	}
	wantStatus := 0
	if len(bill.Holes) > 0 {
		wantStatus = 3
	}
	if status != wantStatus {
		t.Fatalf("the report names %d holes, and has the status %d: %s", len(bill.Holes), status, report.Stderr())
	}
	var rows []struct {
		Tenant string  `json:"tenant"`
		Name   string  `json:"name"`
		Hours  float64 `json:"cpu_core_hours"`
	}
	must.Succeed(t, json.Unmarshal([]byte(report.Stdout()), &rows))
	for _, row := range rows {
		key := row.Tenant
		if by == "name" {
			key = row.Name
		}
		bill.CPU[key] += time.Duration(math.Round(row.Hours*3600e6)) * time.Microsecond
	}
	return bill
}
