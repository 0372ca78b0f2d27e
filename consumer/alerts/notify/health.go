package notify

import (
	"cmp"
	"fmt"
	"time"

	"github.com/usagebus/usagebus/consumer"
)

const (
	// unhealthyAfter is how long an output may fail, which covers its restart.
	unhealthyAfter = 10 * time.Second
	// maxRefusals in a row are no longer the fault of single alerts.
	maxRefusals = 3
)

// failure is how a sender's latest attempts went. The zero value means well.
type failure struct {
	err      error
	since    time.Time // when the first of them began
	refusals int       // the alerts that were dropped since one was taken
	refusal  error
}

// noteAttempt takes the result of an attempt that began at a time.
func (s *sender) noteAttempt(began time.Time, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failure.err == nil {
		s.failure.since = began
	}
	s.failure.err = err
}

// noteVerdict takes the reason why the output refused an alert, or nil if it took one.
func (s *sender) noteVerdict(refusal error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failure.refusal = refusal
	if refusal == nil {
		s.failure.refusals = 0
	} else {
		s.failure.refusals++
	}
}

// trouble says why alerts do not get through, or returns nil.
func (s *sender) trouble(output string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch f := s.failure; {
	case f.err != nil && time.Since(f.since) >= unhealthyAfter:
		return fmt.Errorf("the alert output %s has been failing for %v: %w", output, time.Since(f.since).Round(time.Second), f.err)
	case f.refusals >= maxRefusals:
		return fmt.Errorf("the alert output %s has not taken the last %d changes: %w", output, f.refusals, f.refusal)
	}
	return nil
}

// register gives the monitor the metrics and the check of an output, which has a sender for the stream's alerts and one for the watch's.
func register(monitor consumer.Monitor, name string, stream, watch *sender) {
	output := consumer.Label{Name: "output", Value: name}
	sum := func(count func(*sender) int64) func() float64 {
		return func() float64 { return float64(count(stream) + count(watch)) }
	}
	monitor.Counter("notify_sent_total", "Changes of alerts that the output took.", sum(func(s *sender) int64 { return s.sent.Load() }), output)
	monitor.Counter("notify_dropped_total", "Changes that the output refused, or that were over and had waited too long.", sum(func(s *sender) int64 { return s.dropped.Load() }), output)
	monitor.Counter("notify_failures_total", "Attempts that failed, and were made again.", sum(func(s *sender) int64 { return s.failures.Load() }), output)
	monitor.Gauge("notify_queued", "Changes that wait for the output.", sum(func(s *sender) int64 { return int64(s.queued()) }), output)
	monitor.Check(func() error { return cmp.Or(stream.trouble(name), watch.trouble(name)) })
}
