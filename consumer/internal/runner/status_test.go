package runner

import (
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/usagebus/usagebus/internal/platform/broker/brokertest"
	"github.com/usagebus/usagebus/internal/platform/health"
	"github.com/usagebus/usagebus/internal/test/lab"
	"github.com/usagebus/usagebus/schema"
)

// idleFeed has only the methods that a status needs.
type idleFeed struct{ Feed }

func (idleFeed) Progress() Progress        { return Progress{} }
func (idleFeed) ShowStatus(*schema.Status) {}

func TestAConsumerThatIsStuckStillSaysSo(t *testing.T) {
	conn, err := nats.Connect(brokertest.StartCore(t))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	statuses, err := conn.SubscribeSync(schema.StatusSubjects)
	if err != nil {
		t.Fatal(err)
	}
	r := &Runner{Name: "test", Conn: conn, Feed: idleFeed{}, Lock: new(sync.Mutex), Monitor: new(health.Monitor), lag: time.Minute}
	r.Monitor.Check(func() error { return errors.Join(errors.New("one"), errors.New("two")) })
	reporter := newStatusReporter(r)
	next := func() *schema.Status {
		reporter.report(false)
		m, err := statuses.NextMsg(lab.Patience)
		if err != nil {
			t.Fatal(err)
		}
		status, err := schema.UnmarshalStatus(m.Data)
		if err != nil || status.Subject() != m.Subject {
			t.Fatalf("%s has %+v, %v", m.Subject, status, err)
		}
		return status
	}
	lab.Eventually(t, "the monitor's trouble", func() bool { return next().Trouble == "one; two" })
	r.do(func() {
		if status := next(); !strings.HasPrefix(status.Trouble, "it has stood still for") || status.LagUS <= 60e6 {
			t.Errorf("while the runner is locked, the status is %+v", status)
		}
	})
	lab.Eventually(t, "an answer again", func() bool { return next().LagUS == 60e6 })
}
