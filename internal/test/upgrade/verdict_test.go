package upgrade

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/usagebus/usagebus/internal/test/lab"
	"github.com/usagebus/usagebus/internal/test/must"
	"github.com/usagebus/usagebus/schema"
)

var (
	// The release told every output that these were firing.
	toldRules = []string{"Firing", "TenantFiring", "NodeFiring", "Queued"}
	// These fire after the upgrade, and only if the release's state was kept.
	laterRules = []string{"Pending", "Avg", "Min", "Max", "Stddev", "Quantile", "Increase", "Rate", "Count"}
)

// finish lets the hub's programs catch up, stops them, and holds what they made against the truth.
func (s *story) finish(hub programs, layout []service) {
	s.awaitLog()
	s.container("", "last", "last")
	s.awaitChanges(schema.Firing, "Last")
	var published []change
	stream := must.Get(must.Get(jetstream.New(s.connect(hub))).Stream(s.t.Context(), schema.StreamAlerts))
	lab.Poll(s.t, "the last alert on NATS", func() bool {
		published = s.publishedChanges(stream)
		return !timeOf(published, "Last", schema.Firing).IsZero()
	})
	s.awaitText("shares.log", "#last#")
	s.end(syscall.SIGTERM, layout...)

	s.expectTotals(hub)
	s.expectWindowsToAddUp()
	s.expectAWholeSummary()
	s.expectSharesToGoOn()
	written := s.writtenChanges()
	s.expectOnce("the file", written, slices.Concat(toldRules, laterRules))
	s.expectOnce("NATS", published, toldRules)
	s.expectOnce("the webhook", s.webhook.changes(), toldRules)
	// Alertmanager is told again of what is firing, and takes the same start for the same alert.
	s.expectOnce("Alertmanager", withoutReminders(s.alertmanager.changes()), toldRules)

	ended := timeOf(written, "Queued", schema.Resolved)
	for _, output := range []*receiver{s.webhook, s.alertmanager} {
		if sent := timeOf(output.changes(), "Queued", schema.Resolved); sent.Sub(ended).Abs() > time.Millisecond {
			s.t.Errorf("the queue held an alert that ended at %v, and its output was told %v", ended, sent)
		}
	}
	began, fired := timeOf(written, "Firing", schema.Firing), timeOf(written, "Pending", schema.Firing)
	if fired.Before(began.Add(pendingFor)) || !fired.Before(s.Checkpoint.Add(pendingFor-interval)) {
		s.t.Errorf("an alert was pending from %v, with a checkpoint at %v, and fired at %v", began, s.Checkpoint, fired)
	}
}

func (s *story) expectTotals(hub programs) {
	bill := lab.ReadBill(s.t, hub(s.t, "usagebus"), s.path("usage"), "tenant")
	maps.DeleteFunc(bill.CPU, func(_ string, used time.Duration) bool { return used == 0 })
	if !maps.Equal(bill.CPU, s.CPU) {
		s.t.Errorf("the report has %v, and the truth is %v", bill.CPU, s.CPU)
	}
}

// expectOnce checks that some rules' alerts fired and then resolved, and that no alert did either twice.
func (s *story) expectOnce(output string, changes []change, rules []string) {
	states := map[string][]schema.AlertState{}
	for _, rule := range rules {
		states[rule] = nil
	}
	for _, c := range changes {
		states[c.Rule] = append(states[c.Rule], c.State)
	}
	for rule, got := range states {
		want := []schema.AlertState{schema.Firing, schema.Resolved}
		if rule == "Last" {
			want = want[:1]
		}
		if !slices.Equal(got, want) {
			s.t.Errorf("%s has %s as %q, want %q", output, rule, got, want)
		}
	}
}

func withoutReminders(changes []change) (news []change) {
	for _, c := range changes {
		if c.State == schema.Resolved || !timeOf(news, c.Rule, c.State).Equal(c.At) {
			news = append(news, c)
		}
	}
	return news
}

func changeOf(alert *schema.Alert) change {
	return change{alert.Alert, alert.State, time.UnixMicro(alert.TimeUS)}
}

func (s *site) writtenChanges() (changes []change) {
	for line := range strings.Lines(s.text("alerts.jsonl")) {
		var alert schema.Alert
		must.Do(json.Unmarshal([]byte(line), &alert))
		changes = append(changes, changeOf(&alert))
	}
	return changes
}

func (s *site) publishedChanges(stream jetstream.Stream) (changes []change) {
	last := must.Get(stream.Info(s.t.Context())).State.LastSeq
	for seq := uint64(1); seq <= last; seq++ {
		message := must.Get(stream.GetMsg(s.t.Context(), seq))
		changes = append(changes, changeOf(must.Get(schema.UnmarshalAlert(message.Data))))
	}
	return changes
}
