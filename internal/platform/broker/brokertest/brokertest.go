// Package brokertest runs real brokers on loopback for tests.
package brokertest

import (
	"context"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/usagebus/usagebus/internal/platform/broker"
	"github.com/usagebus/usagebus/internal/platform/bus"
	"github.com/usagebus/usagebus/internal/platform/cli"
)

// Server is the embedded broker, with its streams, on a free port.
type Server struct {
	URL     string // with the secret
	DataDir cli.DataDir

	t       testing.TB
	config  broker.Config
	running *broker.Broker
}

// Start runs a broker until the test ends.
func Start(t testing.TB) *Server {
	t.Helper()
	s := &Server{t: t, DataDir: cli.DataDir{DataDir: t.TempDir()}, config: broker.Config{Listen: "127.0.0.1:0"}}
	t.Cleanup(s.Stop)
	s.Restart()
	s.URL, s.config.Listen = s.running.URL(), s.running.Address()
	return s
}

// Stop stops the broker if it is running.
func (s *Server) Stop() {
	if s.running != nil {
		s.running.Stop()
		s.running = nil
	}
}

// Restart stops the broker if it is running, and starts it with the same URL and stored messages.
func (s *Server) Restart() {
	s.t.Helper()
	s.Stop()
	var err error
	if s.running, err = broker.Start(context.Background(), s.config, s.DataDir, bus.Streams{}); err != nil {
		s.t.Fatal(err)
	}
}

// StartCore runs a server with no JetStream and no secret until the test ends, and returns its URL.
func StartCore(t testing.TB) string {
	t.Helper()
	core, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true})
	if err != nil {
		t.Fatal(err)
	}
	core.Start()
	t.Cleanup(core.Shutdown)
	if !core.ReadyForConnections(10 * time.Second) {
		t.Fatal("the server did not start")
	}
	return core.ClientURL()
}
