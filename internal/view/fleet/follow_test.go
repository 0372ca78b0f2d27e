package fleet_test

import (
	"context"
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/usagebus/usagebus/consumer/shares"
	"github.com/usagebus/usagebus/internal/platform/broker/brokertest"
	"github.com/usagebus/usagebus/internal/platform/bus"
	"github.com/usagebus/usagebus/internal/test/lab"
	"github.com/usagebus/usagebus/internal/view/fleet"
	"github.com/usagebus/usagebus/internal/view/fleet/fleettest"
	"github.com/usagebus/usagebus/schema"
)

func follow(t *testing.T, url string, nodes ...string) (*fleet.Fleet, *nats.Conn) {
	t.Helper()
	flags := fleet.Flags{Bus: bus.Flags{Server: url}, Nodes: nodes, Shares: shares.Config{Interval: time.Second, Basis: shares.Usage}}
	conn, err := flags.Bus.Connect(t.Context(), "test")
	if err != nil {
		t.Fatal(err)
	}
	f, done := fleet.New(nil), make(chan error)
	ctx, cancel := context.WithCancel(t.Context())
	go func() { done <- f.Follow(ctx, conn, flags, 1000, nil) }()
	t.Cleanup(func() {
		cancel()
		if err := <-done; err != nil {
			t.Error(err)
		}
		conn.Close()
	})
	return f, conn
}

func await(t *testing.T, f *fleet.Fleet, what string, holds func(*fleet.View) bool) {
	t.Helper()
	lab.Eventually(t, what, func() (held bool) {
		f.Read(func(v *fleet.View) { held = holds(v) })
		return held
	})
}

func TestFollowOutlastsARestartOfTheBroker(t *testing.T) {
	t.Parallel()
	server := brokertest.Start(t)
	cluster := fleettest.New(10)
	resolved := cluster.Alerts(time.Now())[0]
	resolved.State = schema.Resolved
	cluster.Publish(t, server.URL)
	f, conn := follow(t, server.URL)
	await(t, f, "the cluster and its alerts", func(v *fleet.View) bool {
		return len(slices.Collect(v.Containers())) == 10 && len(v.Shares.Tenants()) == 5 && len(v.Firing) == 2
	})

	server.Restart()
	restarted := time.Now()
	await(t, f, "a tick after the restart", func(v *fleet.View) bool { return v.Time.After(restarted) })
	if err := conn.Publish(schema.AlertSubject(resolved.Alert), schema.MarshalAlert(resolved)); err != nil {
		t.Fatal(err)
	}
	await(t, f, "one alert to resolve", func(v *fleet.View) bool { return len(v.Firing) == 1 && len(v.Resolved) == 1 })
}

func TestFollowNeedsNoJetStream(t *testing.T) {
	t.Parallel()
	url := brokertest.StartCore(t)
	f, conn := follow(t, url)
	cluster := fleettest.New(10)
	alert := cluster.Alerts(time.Now())[0]
	cluster.Publish(t, url)
	await(t, f, "the cluster and an alert", func(v *fleet.View) bool {
		_ = conn.Publish(schema.AlertSubject(alert.Alert), schema.MarshalAlert(alert)) // until it has subscribed
		return len(v.Nodes) == 2 && v.Firing[alert.Fingerprint] != nil
	})
}

func TestFollowKeepsToTheServersLimitOnARequest(t *testing.T) {
	t.Parallel()
	address := lab.FreeAddress(t)
	config := fmt.Sprintf("listen: %q\njetstream {store_dir: %q, limits {max_request_batch: 100}}", address, t.TempDir())
	lab.Start(t, lab.Need(t, "nats-server"), "-c", lab.Tree(t, lab.Files{"conf": config})+"/conf").WaitFor("Server is ready")
	f, conn := follow(t, address)
	if err := (bus.Streams{MaxSize: "1MiB"}).Ensure(t.Context(), conn); err != nil {
		t.Fatal(err)
	}
	alert := fleettest.New(10).Alerts(time.Now())[0]
	for i := range 250 {
		alert.Fingerprint = fmt.Sprintf("%016x", i)
		if err := conn.Publish(alert.Subject(), schema.MarshalAlert(alert)); err != nil {
			t.Fatal(err)
		}
	}
	await(t, f, "every alert", func(v *fleet.View) bool { return len(v.Firing) == 250 })
}

func TestFollowLeavesOutOtherNodesAndTheirAlerts(t *testing.T) {
	t.Parallel()
	server := brokertest.Start(t)
	cluster := fleettest.New(10)
	own := cluster.Alerts(time.Now())[0]
	own.Fingerprint, own.Labels["node"] = "0000000000000002", "node-002"
	cluster.Publish(t, server.URL)
	f, conn := follow(t, server.URL, "node-002")
	await(t, f, "the node", func(v *fleet.View) bool { return len(v.Nodes) == 1 && v.Nodes["node-002"] != nil })
	if err := conn.Publish(own.Subject(), schema.MarshalAlert(own)); err != nil {
		t.Fatal(err)
	}
	await(t, f, "its alert alone", func(v *fleet.View) bool { return len(v.Firing) == 1 && v.Firing[own.Fingerprint] != nil })
}

func TestContainersAddUpToTheirTenants(t *testing.T) {
	f, _ := fleettest.New(300).Fleet(t, 3)
	f.Read(func(v *fleet.View) {
		cores := map[string]float64{}
		for c := range v.Containers() {
			cores[c.Sample.Tenant] += c.Sample.Values.OrZero(schema.CPUCores)
		}
		if len(cores) != len(v.Shares.Tenants()) {
			t.Errorf("containers have %d tenants, and shares %d", len(cores), len(v.Shares.Tenants()))
		}
		for _, row := range v.Shares.Tenants() {
			if math.Abs(row.Amount[schema.CPU]-cores[row.Tenant]) > 1e-3 {
				t.Errorf("%s has %v cores, and its containers %v", row.Tenant, row.Amount[schema.CPU], cores[row.Tenant])
			}
		}
	})
}
