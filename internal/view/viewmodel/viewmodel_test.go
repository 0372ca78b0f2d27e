package viewmodel

import (
	"cmp"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/usagebus/usagebus/consumer"
	"github.com/usagebus/usagebus/consumer/consumertest"
	"github.com/usagebus/usagebus/internal/view/fleet"
	"github.com/usagebus/usagebus/internal/view/fleet/fleettest"
	"github.com/usagebus/usagebus/schema"
)

// snapshotOf may keep the view, as nothing feeds these fleets meanwhile.
func snapshotOf(f *fleet.Fleet) (s *Snapshot) {
	f.Read(func(v *fleet.View) { s = Take(v, time.Second) })
	return s
}

func load(t *testing.T, f *fleet.Fleet, kind *Kind, sort string, reversed bool) *List {
	t.Helper()
	l := new(List)
	l.Reset(kind, Target{})
	if err := l.SortBy(sort); err != nil {
		t.Fatal(err)
	}
	l.Reversed = reversed
	l.Load(snapshotOf(f))
	return l
}

// cells returns each row's name and sorted figure.
func cells(l *List) (all []string) {
	for _, r := range l.Rows(l.Len()) {
		all = append(all, fmt.Sprint(r.Name, " ", l.Sorted.Figure(r)))
	}
	return all
}

func TestAnAbsentRateIsUnknownAndAnIdleOneIsZero(t *testing.T) {
	f := fleet.New(nil)
	feed, node := consumer.NewFeed(f), consumertest.NewNode("a", 4, 1024)
	for second, want := range [][]string{{"blind NaN", "busy NaN", "idle NaN"}, {"idle 0", "busy 500", "blind NaN"}} {
		busy, idle := consumertest.Container("busy", 1, 1), consumertest.Container("idle", 1, 1)
		busy.Values.Set(schema.NetRxBytes, float64(500*second))
		idle.Values.Set(schema.NetRxBytes, 7)
		consumertest.Deliver(t, feed, node.Tick(time.Duration(second)*time.Second, consumertest.Container("blind", 1, 1), busy, idle))
		if got := cells(load(t, f, Containers, "net/s", true)); !slices.Equal(got, want) {
			t.Errorf("after %d seconds the rates are %q, want %q", second, got, want)
		}
	}
}

func TestANodeWhoseUseIsUnknownDoesNotPassForIdle(t *testing.T) {
	f := fleet.New(nil)
	measured, blind := consumertest.NewNode("measured", 4, 1024), consumertest.NewNode("blind", 4, 1024)
	measured.Values.Set(schema.MemAvailableBytes, 256*consumertest.MiB)
	consumertest.Deliver(t, consumer.NewFeed(f), measured.Tick(0), blind.Tick(0))
	totals := snapshotOf(f).Totals
	if mem := totals[schema.Memory]; mem.Part != 0.75 || mem.Limit != 2048*consumertest.MiB || Known(totals[schema.CPU].Used) {
		t.Errorf("the totals are %+v", totals)
	}
	nodes := load(t, f, Nodes, "mem%", true)
	if got := cells(nodes); !slices.Equal(got, []string{"measured 0.75", "blind NaN"}) {
		t.Errorf("the nodes are %q", got)
	}
	for _, figure := range nodes.Row(1).Charts()[schema.Memory].Last(1) {
		if Known(figure) {
			t.Errorf("the chart has %v", figure)
		}
	}
}

func TestAlertsGoBySeverityAndThenByAge(t *testing.T) {
	f := fleet.New(nil)
	for i, severity := range []string{"critical", "warning", "", "info", "over"} {
		alert := &schema.Alert{Alert: severity, Fingerprint: severity, State: schema.Firing, TimeUS: int64(i), Labels: map[string]string{"severity": severity}}
		if severity == "over" {
			alert.State, alert.Labels["severity"] = schema.Resolved, "critical"
		}
		f.Alert(alert)
	}
	l := load(t, f, Alerts, "", false)
	var got []string
	for _, r := range l.Rows(l.Len()) {
		got = append(got, r.Status())
	}
	if want := []string{"critical", "firing", "warning", "info", "resolved"}; !slices.Equal(got, want) {
		t.Errorf("the alerts are %q, want %q", got, want)
	}
	if !slices.EqualFunc(snapshotOf(f).Headlines(Target{}), l.Rows(4)[:4], func(a, b *Row) bool { return a.Alert == b.Alert }) {
		t.Error("the headlines are not the list's firing alerts")
	}
}

func TestTheTopOfALongListIsThatOfTheWholeOrder(t *testing.T) {
	f, _ := fleettest.New(4*firstRows).Fleet(t, 3)
	for _, sort := range []string{"cpu", "cpu/lim", "tenant", "oom"} {
		for _, reversed := range []bool{false, true} {
			l := load(t, f, Containers, sort, reversed)
			first := slices.Clone(l.Rows(firstRows)[:firstRows])
			all := l.Rows(firstRows + 1)
			if !slices.Equal(first, all[:firstRows]) || !slices.IsSortedFunc(all, func(a, b *Row) int { return l.compare(l.keyOf(a), l.keyOf(b)) }) {
				t.Errorf("by %s, reversed %v, the rows are out of order", sort, reversed)
			}
			if distinct := len(slices.Compact(all)); distinct != 4*firstRows {
				t.Errorf("by %s there are %d rows", sort, distinct)
			}
		}
	}
}

func TestEveryFieldIsInTheDetailsAndCanBeSortedBy(t *testing.T) {
	for field := range schema.Fields(schema.InContainer) {
		f := fleet.New(nil)
		small, large := consumertest.Container("a-small", 1, 1), consumertest.Container("b-large", 1, 1)
		small.Values.Set(field, 1)
		large.Values.Set(field, 2)
		consumertest.Deliver(t, consumer.NewFeed(f), consumertest.NewNode("n", 4, 1024).Tick(0, small, large))
		first := load(t, f, Containers, field.String(), false).Row(0)
		if first.Name != "b-large" || !slices.ContainsFunc(first.Measures(), func(m Measure) bool { return m.Name == field.String() }) {
			t.Errorf("by %s the first row is %s, with %v", field, first.Name, first.Measures())
		}
	}
}

func TestEachKeyNamesOneColumn(t *testing.T) {
	for _, kind := range Kinds {
		for _, c := range kind.Columns {
			if found, _ := kind.column(cmp.Or(c.alias, c.Key)); c.Key != "" && found != c {
				t.Errorf("in %s, %s is hidden by %s", kind.Name, c.Title, found.Title)
			}
		}
	}
}

func TestFreshness(t *testing.T) {
	f, step := fleettest.New(10).Fleet(t, 3)
	var freshness Freshness
	for _, c := range []struct {
		second          int
		connected, tick bool
		want            State
		overdue         time.Duration
	}{
		{0, true, false, Live, 0},
		{3, true, false, Live, 0},
		{5, true, false, Stalled, 2 * time.Second},
		{60, false, false, Disconnected, 0},
		{64, true, false, Stalled, time.Second},
		{65, true, true, Live, 0},
	} {
		if c.tick {
			step()
		}
		f.Read(func(v *fleet.View) { freshness.Observe(v, c.connected, time.Unix(int64(c.second), 0)) })
		if freshness.State != c.want || freshness.Overdue != c.overdue {
			t.Errorf("at %d s it is %s and %v overdue, want %s and %v", c.second, freshness.State, freshness.Overdue, c.want, c.overdue)
		}
	}
}
