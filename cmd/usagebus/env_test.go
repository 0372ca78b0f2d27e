package main

import (
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/usagebus/usagebus/internal/platform/broker/brokertest"
	"github.com/usagebus/usagebus/internal/test/lab"
)

func TestEnvLetsTheDocumentedPythonSubscriberIn(t *testing.T) {
	const python = "/usr/bin/python3"
	if exec.Command(python, "-c", "import msgpack").Run() != nil {
		lab.Unavailable(t, "needs python3-msgpack")
	}
	dir := t.TempDir()
	usagebus(t, "broker", "--data-dir", dir, "--listen", "127.0.0.1:0")
	url := usagebus(t, "env", "--data-dir", dir, "--wait", "1m").WaitFor(`^export NATS_URL=(nats://\w+@127\.0\.0\.1:\d+)\n`)[1]

	subscriber := lab.Start(t, "sh", "-c", `eval "$("$0" env --data-dir "$1")" && exec "$2" ../../docs/subscriber.py`, lab.Program(t, "usagebus"), dir, python)
	awaitSubscriber(t, subscriber, connect(t, url), container("a.b", "web"))
	subscriber.WaitFor(`^\{"node": "a.b", "name": "web", "cpu_usage_us": 1099511627776, "mem_working_set_bytes": 536870912\}$`)
}

func TestEnvPrintsNothingForABrokerThatWasKilled(t *testing.T) {
	dir := t.TempDir()
	broker := usagebus(t, "broker", "--data-dir", dir, "--listen", "127.0.0.1:0")
	broker.WaitFor("ready")
	broker.Signal(syscall.SIGKILL)
	broker.Wait()
	env := usagebus(t, "env", "--data-dir", dir, "--wait", "0s")
	if env.Wait() != 1 || env.Stdout() != "" || !strings.Contains(env.Stderr(), "no broker is running") {
		t.Error(env.Stdout(), env.Stderr())
	}
}

func TestShellWordQuotesAnIPv6Address(t *testing.T) {
	if got := shellWord("nats://S@[::1]:4222"); got != "'nats://S@[::1]:4222'" {
		t.Error(got)
	}
}

func TestEnvPrintsThePagesSecretBeforeWebStarts(t *testing.T) {
	dir := t.TempDir()
	usagebus(t, "broker", "--data-dir", dir, "--listen", "127.0.0.1:0")
	token := usagebus(t, "env", "--data-dir", dir, "--wait", "1m").WaitFor(`^export USAGEBUS_HTTP_TOKEN=(\w{16,})\n`)[1]
	usagebus(t, "web", "--data-dir", dir, "--http", "127.0.0.1:0").WaitFor(`http://127\.0\.0\.1:\d+/#token=` + token + `\n`)
}

func TestEnvPrintsThePagesSecretAloneForABrokerElsewhere(t *testing.T) {
	dir := t.TempDir()
	web := usagebus(t, "web", "--data-dir", dir, "--http", "127.0.0.1:0", "--server", brokertest.StartCore(t))
	token := web.WaitFor(`#token=(\w+)\n`)[1]
	if env := usagebus(t, "env", "--data-dir", dir, "--wait", "0s"); env.Wait() != 0 || env.Stdout() != "export USAGEBUS_HTTP_TOKEN="+token+"\n" {
		t.Error(env.Stdout(), env.Stderr())
	}
	web.Stop(syscall.SIGTERM)
}
