package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/usagebus/usagebus/schema"
)

const (
	// StatusInterval is the time between two statuses of a consumer.
	StatusInterval = 5 * time.Second
	// statusPatience bounds each wait for the runner's lock, and for the broker.
	statusPatience = time.Second
)

// statusReporter says how a runner is doing. It never waits long for the runner, as one that is stuck has most to say.
type statusReporter struct {
	runner   *Runner
	identity schema.Status // the fields that never change

	last    condition
	answer  chan condition // nil unless the runner has yet to answer
	askedAt time.Time

	// After a denial nothing is published until the next connection, which may have other permissions.
	denied      bool
	deniedOn    uint64 // the count of reconnects then
	denialNoted bool
}

// reportStatus publishes the status of a named runner until stop is called. If ctx
// has ended by then, the consumer was stopped on purpose, and its last status says so.
func (r *Runner) reportStatus(ctx context.Context) (stop func()) {
	if r.Name == "" {
		return func() {}
	}
	s := newStatusReporter(r)
	stopping, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		turns := time.NewTicker(StatusInterval)
		defer turns.Stop()
		for {
			s.report(false)
			select {
			case <-turns.C:
			case <-stopping:
				s.report(ctx.Err() != nil)
				return
			}
		}
	}()
	return func() {
		close(stopping)
		<-stopped
	}
}

func newStatusReporter(r *Runner) *statusReporter {
	host, _ := os.Hostname() // it is empty after an error
	s := &statusReporter{runner: r, identity: schema.Status{
		Type: schema.TypeStatus, Host: schema.CleanName(cmp.Or(host, "unknown")), Name: schema.CleanName(r.Name),
		StartedUS: time.Now().UnixMicro(), IntervalUS: StatusInterval.Microseconds(),
	}}
	for _, part := range r.Parts[:min(len(r.Parts), schema.MaxStatusMachines)] {
		s.identity.Machines = append(s.identity.Machines, schema.CleanName(part))
	}
	return s
}

func (s *statusReporter) report(stopping bool) {
	now, status := s.condition(), s.identity
	status.LagUS, status.LostMessages, status.Stopping = now.lag.Microseconds(), now.lost, stopping
	if now.trouble != nil {
		status.Trouble = schema.CleanPath(strings.ReplaceAll(now.trouble.Error(), "\n", "; "))
	}
	s.runner.Feed.ShowStatus(&status)
	s.publish(&status)
}

// condition asks the runner. While that does not answer, it has read nothing since it was asked.
func (s *statusReporter) condition() condition {
	if s.answer == nil {
		answer := make(chan condition, 1)
		s.answer, s.askedAt = answer, time.Now()
		go func() {
			c := s.runner.condition()
			// The monitor has the runner's own trouble, and that of the program's other parts.
			c.trouble = cmp.Or(s.runner.Monitor.Trouble(), c.trouble)
			answer <- c
		}()
	}
	select {
	case s.last = <-s.answer:
		s.answer = nil
		return s.last
	case <-time.After(statusPatience):
		still := time.Since(s.askedAt)
		return condition{lag: s.last.lag + still, lost: s.last.lost, trouble: fmt.Errorf("it has stood still for %v", still.Round(time.Second))}
	}
}

// publish skips a status while there is no broker, since the client would send it later as if it were new.
func (s *statusReporter) publish(status *schema.Status) {
	conn := s.runner.Conn
	reconnects := conn.Stats().Reconnects
	if !conn.IsConnected() || s.denied && reconnects == s.deniedOn {
		return
	}
	subject, earlier := status.Subject(), conn.LastError()
	// The connection logs its own failures, and the next status replaces this one.
	_ = conn.Publish(subject, schema.MarshalStatus(status))
	_ = conn.FlushTimeout(statusPatience)

	// A denial shows only as the connection's last error.
	err := conn.LastError()
	s.denied = !errors.Is(err, earlier) && errors.Is(err, nats.ErrPermissionViolation) && strings.Contains(err.Error(), subject)
	s.deniedOn = reconnects
	if s.denied && !s.denialNoted {
		s.denialNoted = true
		slog.Warn("alerts cannot see this consumer's lag and loss: let its user publish on " + schema.StatusSubjects + ", as roles.conf does")
	}
}
