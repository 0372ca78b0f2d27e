package main

import (
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/usagebus/usagebus/internal/test/lab"
	"github.com/usagebus/usagebus/schema"
)

func TestMain(m *testing.M) { lab.Main(m) }

func usagebus(t *testing.T, args ...string) *lab.Process {
	t.Helper()
	return lab.Start(t, lab.Program(t, "usagebus"), args...)
}

func connect(t *testing.T, url string) *nats.Conn {
	t.Helper()
	conn, err := nats.Connect(url)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(conn.Close)
	return conn
}

func publish(t *testing.T, conn *nats.Conn, messages ...*schema.Message) {
	t.Helper()
	for _, m := range messages {
		if err := conn.Publish(m.Subject(), schema.Marshal(m)); err != nil {
			t.Fatal(err)
		}
	}
}

func container(node, name string) *schema.Message {
	m := &schema.Message{
		Type: schema.TypeContainer, Stamp: schema.Stamp{Node: node, Run: "r"}, Seq: 1,
		Workload: schema.Workload{ID: "c1", Name: name, Tenant: "shop-eu"},
	}
	m.Values.Set(schema.CPUUsageUS, 1<<40)
	m.Values.Set(schema.CPUCores, 0.5)
	m.Values.Set(schema.MemWorkingSetBytes, 512<<20)
	return m
}

// awaitSubscriber publishes a message until the process prints something.
func awaitSubscriber(t *testing.T, p *lab.Process, conn *nats.Conn, m *schema.Message) {
	t.Helper()
	lab.Eventually(t, "the subscriber's first line", func() bool {
		publish(t, conn, m)
		return p.Stdout() != "" || p.Exited()
	})
}
