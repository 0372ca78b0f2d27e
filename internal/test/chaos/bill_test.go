package chaos

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/usagebus/usagebus/internal/test/lab"
	"github.com/usagebus/usagebus/internal/test/must"
	"github.com/usagebus/usagebus/schema"
)

const (
	// A note gives times to the second, and CPU time to the millisecond.
	noteTimeStep = time.Second
	noteRounding = time.Millisecond
)

var (
	holePlace = regexp.MustCompile(`^Hole: (.*?), (\S+ \S+) UTC to (\S+ \S+) UTC`)
	// A note that goes on after the amount is of some gaps in which that is not known.
	holeUnattributed = regexp.MustCompile(`([\d.]+) cannot be attributed\.$`)
)

// hole is a report's note on a time for which it may not have all usage.
type hole struct {
	span
	note, node string
	// unattributed is how much CPU time it may hide, if isKnown.
	unattributed time.Duration
	isKnown      bool
}

func parseHole(note string) (hole, error) {
	place := holePlace.FindStringSubmatch(note)
	if place == nil {
		return hole{}, fmt.Errorf("a note does not say where its hole is: %s", note)
	}
	h := hole{note: note, node: place[1], span: span{must.Get(time.Parse(time.DateTime, place[2])), must.Get(time.Parse(time.DateTime, place[3]))}}
	if amount := holeUnattributed.FindStringSubmatch(note); amount != nil {
		h.unattributed = time.Duration(must.Get(strconv.ParseFloat(amount[1], 64)) * float64(time.Second))
		h.isKnown = true
	}
	return h, nil
}

// account is the truth about one node.
type account struct {
	names []string
	used  map[string]time.Duration // by tenant
	// atRisk is when a fault may rightly have lost something.
	atRisk spans
}

func (r *reader) bill() lab.Bill {
	return lab.ReadBill(r.t, lab.Program(r.t, "usagebus"), r.path(), "tenant")
}

// checkBill applies the rule to the log's report, and returns the CPU time that no tenant was billed for.
func (r *rig) checkBill() (shortfall time.Duration) {
	bill := r.log.bill()
	var accounts []account
	var total time.Duration
	for _, n := range r.nodes {
		a := account{names: n.names, used: map[string]time.Duration{}, atRisk: slices.Concat(n.absences, n.forgotten)}
		if r.overflows {
			a.atRisk = spans{{to: time.Now()}}
		}
		for _, c := range n.all {
			a.used[c.tenant] += c.Used
			total += c.Used
		}
		accounts = append(accounts, a)
	}
	shortfall, verdict := judge(bill, accounts)
	r.t.Logf("bill: %v short of %v", shortfall, total)
	if verdict != nil {
		r.t.Errorf("%v\nthe notes: %q", verdict, bill.Holes)
	}
	r.checkHoles(accounts)
	return shortfall
}

// findCause fails for a hole that is not within a margin of a fault that may lose usage.
func (h hole) findCause(accounts []account, margin time.Duration) error {
	for _, a := range concerned(h, accounts) {
		if a.atRisk.overlap(h.span, margin) {
			return nil
		}
	}
	return fmt.Errorf("a hole is named where no fault should lose anything: %s", h.note)
}

// judge is the rule: each tenant's CPU time is the true one, or the report names the hole.
func judge(bill lab.Bill, accounts []account) (shortfall time.Duration, verdict error) {
	var wrongs []error
	var holes []hole
	for _, note := range bill.Holes {
		h, err := parseHole(note)
		if err != nil {
			return 0, err
		}
		holes = append(holes, h)
		wrongs = append(wrongs, h.findCause(accounts, noteTimeStep))
	}
	truth := map[string]time.Duration{}
	for _, a := range accounts {
		maps.Copy(truth, a.used)
		var short time.Duration
		for tenant, used := range a.used {
			short += max(0, used-bill.CPU[tenant])
		}
		shortfall += short
		wrongs = append(wrongs, a.explain(short, holes, accounts))
	}
	for tenant, billed := range bill.CPU {
		if tenant != schema.Unattributed && billed > truth[tenant] {
			wrongs = append(wrongs, fmt.Errorf("%s is billed %v, and used only %v", tenant, billed, truth[tenant]))
		}
	}
	return shortfall, errors.Join(wrongs...)
}

// concerned returns the account of a hole's node, or all of them if it names none.
func concerned(h hole, accounts []account) []account {
	for i, a := range accounts {
		if slices.Contains(a.names, h.node) {
			return accounts[i : i+1]
		}
	}
	return accounts
}

// explain says why the holes do not account for what a node's tenants were not billed.
func (a account) explain(short time.Duration, holes []hole, accounts []account) error {
	var named int
	var admitted time.Duration
	for _, h := range holes {
		if !slices.ContainsFunc(concerned(h, accounts), func(other account) bool { return other.names[0] == a.names[0] }) {
			continue
		}
		if !h.isKnown {
			return nil
		}
		named++
		admitted += h.unattributed
	}
	switch {
	case short > 0 && named == 0:
		return fmt.Errorf("the tenants of %s are billed %v too little, and the report says that it is whole", a.names[0], short)
	case short > admitted+time.Duration(named)*noteRounding:
		return fmt.Errorf("the tenants of %s are billed %v too little, and its %d holes admit to %v", a.names[0], short, named, admitted)
	}
	return nil
}

func TestTheRuleTellsRightBillsFromWrong(t *testing.T) {
	const s = time.Second
	away := must.Get(time.Parse(time.DateTime, "2027-01-02 10:00:02"))
	accounts := []account{
		{names: []string{"old", "new"}, used: map[string]time.Duration{"a": 5 * s, "b": 5 * s}, atRisk: spans{{away, away.Add(3 * s)}}},
		{names: []string{"other"}, used: map[string]time.Duration{"c": 5 * s}},
	}
	note := func(node, hour, ending string) []string {
		return []string{fmt.Sprintf("Hole: %s, 2027-01-02 %s:00:01 UTC to 2027-01-02 %[2]s:00:09 UTC (8s): its publisher was away.%s", node, hour, ending)}
	}
	const oneSecond = " The node used 3.2 core-seconds in it, and 1.0 cannot be attributed."
	for name, c := range map[string]struct {
		a, b, c time.Duration
		holes   []string
		isRight bool
	}{
		"exact":                         {5 * s, 5 * s, 5 * s, nil, true},
		"short, and says how much":      {4 * s, 5 * s, 5 * s, note("new", "10", oneSecond), true},
		"short, and cannot say":         {1 * s, 5 * s, 5 * s, note("old", "10", ""), true},
		"short, and says it is whole":   {5*s - time.Microsecond, 5 * s, 5 * s, nil, false},
		"shorter than it says":          {4 * s, 4 * s, 5 * s, note("new", "10", oneSecond), false},
		"short on another node":         {5 * s, 5 * s, 4 * s, note("new", "10", ""), false},
		"too much, even with a hole":    {4 * s, 6 * s, 5 * s, note("new", "10", oneSecond), false},
		"a hole at a time of no risk":   {5 * s, 5 * s, 5 * s, note("new", "11", ""), false},
		"a hole on a node with no risk": {5 * s, 5 * s, 5 * s, note("other", "10", ""), false},
	} {
		bill := lab.Bill{CPU: map[string]time.Duration{"a": c.a, "b": c.b, "c": c.c, schema.Unattributed: s}, Holes: c.holes}
		if _, verdict := judge(bill, accounts); (verdict == nil) != c.isRight {
			t.Errorf("%s: the verdict is %v", name, verdict)
		}
	}
}
