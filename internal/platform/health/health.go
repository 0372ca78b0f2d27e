// Package health lets a daemon say how it is: on /healthz, on /metrics, and to systemd.
package health

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
)

// Flags says where a daemon serves its health.
type Flags struct {
	Health string `placeholder:"HOST:PORT" help:"Serve /healthz and this program's own /metrics here, such as 127.0.0.1:9471. They name no workload."`
}

// Monitor gathers what the parts of a daemon say of themselves. A nil Monitor ignores them.
type Monitor struct {
	mu      sync.Mutex
	metrics []metric
	checks  []func() error
	pulses  []func() error
}

// Start serves the daemon's health, and feeds systemd's watchdog, until the context ends.
func (f Flags) Start(ctx context.Context) (*Monitor, error) {
	m := new(Monitor)
	stop, err := f.serve(m)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, stop)
	if every, _ := daemon.SdWatchdogEnabled(false); every > 0 {
		go m.feedWatchdog(ctx, every/3)
	}
	return m, nil
}

// ServeFailure serves the reason why a daemon cannot start yet. The address is free again when stop returns.
func (f Flags) ServeFailure(reason error) (stop func(), err error) {
	m := new(Monitor)
	m.Check(func() error { return reason })
	return f.serve(m)
}

func (f Flags) serve(m *Monitor) (stop func(), err error) {
	if f.Health == "" {
		return func() {}, nil
	}
	listener, err := net.Listen("tcp", f.Health)
	if err != nil {
		return nil, fmt.Errorf("--health: %w", err)
	}
	routes := http.NewServeMux()
	routes.HandleFunc("GET /metrics", m.serveMetrics)
	routes.HandleFunc("GET /healthz", m.serveHealth)
	server := &http.Server{Handler: routes, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 5 * time.Minute}
	go func() { _ = server.Serve(listener) }()
	return func() {
		_ = server.Close()
		_ = listener.Close() // the server may not have taken it over yet
	}, nil
}

// Ready tells systemd that the daemon has started.
func (m *Monitor) Ready() {
	if m != nil {
		_, _ = daemon.SdNotify(false, daemon.SdNotifyReady)
	}
}

// Check adds a condition that fails /healthz but that a restart would not mend, such as a broker that is away.
func (m *Monitor) Check(check func() error) {
	if m != nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.checks = append(m.checks, check)
	}
}

// Pulse returns a function for a loop to call at each turn. If none comes
// within the limit, /healthz fails and systemd's watchdog goes unfed.
func (m *Monitor) Pulse(loop string, limit time.Duration) (beat func()) {
	start := time.Now()
	var last atomic.Int64
	if m != nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.pulses = append(m.pulses, func() error {
			if still := time.Since(start) - time.Duration(last.Load()); still > limit {
				return fmt.Errorf("%s has stood still for %v", loop, still.Round(time.Second))
			}
			return nil
		})
	}
	return func() { last.Store(int64(time.Since(start))) }
}

func (m *Monitor) failures(of *[]func() error) (err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, check := range *of {
		err = errors.Join(err, check())
	}
	return err
}

func (m *Monitor) serveHealth(w http.ResponseWriter, _ *http.Request) {
	if err := m.Trouble(); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	_, _ = fmt.Fprintln(w, "ok")
}

func (m *Monitor) feedWatchdog(ctx context.Context, every time.Duration) {
	ticker := time.NewTicker(every)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			if m.failures(&m.pulses) == nil {
				_, _ = daemon.SdNotify(false, daemon.SdNotifyWatchdog)
			}
		}
	}
}
