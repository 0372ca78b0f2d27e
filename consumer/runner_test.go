package consumer_test

import (
	"context"
	"errors"
	"net"
	"os/exec"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/usagebus/usagebus/consumer"
	. "github.com/usagebus/usagebus/consumer/consumertest"
	"github.com/usagebus/usagebus/consumer/output"
	"github.com/usagebus/usagebus/internal/platform/broker/brokertest"
	"github.com/usagebus/usagebus/internal/platform/bus"
	"github.com/usagebus/usagebus/schema"
)

const patience = 20 * time.Second

func connect(t *testing.T, url string) *nats.Conn {
	conn, err := bus.Flags{Server: url}.Connect(t.Context(), "test")
	must(t, err)
	t.Cleanup(conn.Close)
	return conn
}

func publish(t *testing.T, conn *nats.Conn, tick []consumer.Delivery) {
	must(t, bus.AwaitConnected(t.Context(), conn))
	for _, d := range tick {
		must(t, conn.Publish(d.Subject, d.Payload))
	}
	must(t, conn.Flush())
}

// start runs a recorder, and returns it with a function that stops it.
func start(t *testing.T, url, dir string, failure error, nodes ...string) (*recorder, func() error) {
	r := &recorder{observed: make(chan string, 100), failure: failure}
	outputs, err := output.Load(dir)
	must(t, err)
	runner := consumer.Runner{Conn: connect(t, url), Feed: consumer.NewFeed(r), Outputs: outputs, Nodes: nodes}
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error, 1)
	go func() { done <- runner.Run(ctx) }()
	stop := sync.OnceValue(func() error {
		if failure == nil {
			cancel()
		}
		defer cancel()
		return <-done
	})
	t.Cleanup(func() { _ = stop() })
	return r, stop
}

// await calls meanwhile until the recorder has a tick.
func (r *recorder) await(t *testing.T, want string, meanwhile func()) {
	t.Helper()
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); meanwhile() {
		select {
		case got := <-r.observed:
			if got != want {
				t.Fatalf("got %q, want %q", got, want)
			}
			return
		case <-time.After(20 * time.Millisecond):
		}
	}
	t.Fatal("timed out waiting for", want)
}

func idle() {}

func testResumes(t *testing.T, url string) {
	conn, n, dir := connect(t, url), NewNode("n", 4, 1024), t.TempDir()
	r, stop := start(t, url, dir, nil)
	first := pair(n, 0)
	r.await(t, "1 [0 0]", func() { publish(t, conn, first) })
	second := pair(n, 1)
	publish(t, conn, []consumer.Delivery{{Subject: second[0].Subject, Payload: []byte("junk")}, second[0]})
	must(t, stop())

	publish(t, conn, second[1:])
	publish(t, conn, pair(n, 3))
	r, stop = start(t, url, dir, nil)
	r.await(t, "2 [1 2]", idle)
	r.await(t, "3 [2 4]", idle)
	must(t, stop())
}

func testNodes(t *testing.T, url string) {
	conn, a := connect(t, url), NewNode("a.1", 4, 1024)
	r, stop := start(t, url, t.TempDir(), nil, "a.1", "b")
	first := pair(a, 0)
	r.await(t, "1 [0 0]", func() { publish(t, conn, first) })
	publish(t, conn, NewNode("other", 4, 1024).Tick(0))
	publish(t, conn, pair(a, 1))
	r.await(t, "2 [1 2]", idle)
	publish(t, conn, pair(NewNode("b", 4, 1024), 0))
	r.await(t, "3 [0 0]", idle)
	must(t, stop())
}

func TestNodes(t *testing.T) {
	testNodes(t, brokertest.Start(t).URL)
	testNodes(t, brokertest.StartCore(t))
}

func TestRunnerResumes(t *testing.T) { testResumes(t, brokertest.Start(t).URL) }

func TestRunnerResumesOnTheSystemsServer(t *testing.T) {
	program, err := exec.LookPath("/usr/sbin/nats-server")
	if err != nil {
		t.Skip("the nats-server package is not installed")
	}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	must(t, free.Close())
	server := exec.Command(program, "-js", "-sd", t.TempDir(), "-a", "127.0.0.1", "-p", strconv.Itoa(free.Addr().(*net.TCPAddr).Port))
	must(t, server.Start())
	t.Cleanup(func() { _ = server.Process.Kill(); _ = server.Wait() })
	testResumes(t, free.Addr().String())
	testNodes(t, free.Addr().String())
}

func TestRunnerWaitsForItsServerAndOutlastsARestart(t *testing.T) {
	server, n := brokertest.Start(t), NewNode("n", 4, 1024)
	server.Stop()
	r, stop := start(t, server.URL, t.TempDir(), nil)
	for second, want := range []string{"1 [0 0]", "2 [1 2]"} {
		server.Restart()
		publish(t, connect(t, server.URL), pair(n, second))
		r.await(t, want, idle)
	}
	server.Stop()
	must(t, stop())
}

func TestRunnerWithoutJetStreamStopsWhenAMachineFails(t *testing.T) {
	url, full := brokertest.StartCore(t), errors.New("the disk is full")
	conn, tick := connect(t, url), pair(NewNode("n", 4, 1024), 0)
	r, wait := start(t, url, t.TempDir(), full)
	r.await(t, "1 [0 0]", func() { publish(t, conn, tick) })
	if err := wait(); !errors.Is(err, full) {
		t.Error(err)
	}
}

func TestViewerStartsBackAndExpiryIsCounted(t *testing.T) {
	url, n, dir := brokertest.Start(t).URL, NewNode("n", 4, 1024), t.TempDir()
	conn := connect(t, url)
	r, stop := start(t, url, dir, nil)
	first := pair(n, 0)
	r.await(t, "1 [0 0]", func() { publish(t, conn, first) })
	must(t, stop())
	js, err := jetstream.New(conn)
	must(t, err)
	store := func(tick []consumer.Delivery) {
		for _, d := range tick {
			_, err := js.Publish(t.Context(), d.Subject, d.Payload)
			must(t, err)
		}
	}
	store(pair(n, 1))
	stream, err := js.Stream(t.Context(), schema.StreamUsage)
	must(t, err)
	must(t, stream.Purge(t.Context()))
	store(pair(n, 2))

	outputs, err := output.Load(dir)
	must(t, err)
	for want, runner := range map[string]*consumer.Runner{"2 [2 4]": {Outputs: outputs}, "1 [0 0]": {Back: consumer.WholeStream}} {
		r := &recorder{observed: make(chan string, 1)}
		runner.Conn, runner.Feed = conn, consumer.NewFeed(r)
		ctx, cancel := context.WithCancel(t.Context())
		done, resumes := make(chan error), runner.Outputs != nil
		go func() { done <- runner.Run(ctx) }()
		r.await(t, want, idle)
		cancel()
		must(t, <-done)
		if stats := runner.Feed.Stats(); (stats.Expired >= 3 && stats.Missed == 3) != resumes {
			t.Errorf("%s: %+v", want, stats)
		}
	}
}
