package e2e

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"github.com/usagebus/usagebus/internal/test/lab"
	"github.com/usagebus/usagebus/internal/test/must"
	"github.com/usagebus/usagebus/schema"
)

// waiting matches the log of a program whose broker is not up.
const waiting = `(?i)waiting`

// startClients starts one of each program that connects to a broker.
func (s site) startClients(flags ...string) (publisher, shares, tail *lab.Process) {
	s.t.Helper()
	return s.start("usagebus-publisher", append([]string{quick}, flags...)...),
		s.start("usagebus-shares", append([]string{quick, "--format=jsonl"}, flags...)...),
		s.start("usagebus", append([]string{"tail", "--json"}, flags...)...)
}

func TestProgramsWaitForTheirBrokerAndStopCleanly(t *testing.T) {
	lab.AnyKernel(t)
	debian := func(flags ...string) func(site, string) *lab.Process {
		return func(s site, address string) *lab.Process {
			host, port, _ := net.SplitHostPort(address)
			return lab.Start(s.t, lab.Need(s.t, "nats-server"), append([]string{"--addr", host, "--port", port}, flags...)...)
		}
	}
	embedded := func(s site, _ string) *lab.Process { return s.startBroker() }
	for _, c := range []struct {
		name     string
		start    func(site, string) *lab.Process
		external bool
		signal   syscall.Signal
	}{
		{"embedded, SIGTERM", embedded, false, syscall.SIGTERM},
		{"embedded, SIGINT", embedded, false, syscall.SIGINT},
		{"nats-server", debian(), true, syscall.SIGTERM},
		{"nats-server with JetStream", debian("--jetstream", "--store_dir", t.TempDir()), true, syscall.SIGINT},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			s, address := newSite(t), lab.FreeAddress(t)
			var flags []string
			if c.external {
				flags = []string{"--server", "nats://" + address}
			}
			publisher, shares, tail := s.startClients(flags...)
			clients := []*lab.Process{publisher, shares, tail}
			for _, client := range clients {
				client.WaitFor(waiting)
			}

			broker := c.start(s, address)
			shares.WaitFor(memoryShare)
			tail.WaitFor(`"type":"node"`)
			for _, client := range clients {
				client.Stop(c.signal)
			}
			if !c.external {
				broker.Stop(c.signal)
			}
		})
	}
}

func TestProgramsStopCleanlyWithoutABroker(t *testing.T) {
	lab.AnyKernel(t)
	publisher, shares, tail := newSite(t).startClients()
	for _, client := range []*lab.Process{publisher, shares, tail} {
		client.WaitFor(waiting)
		client.Stop(syscall.SIGTERM)
	}
}

func TestUpPrintsATableAndKeepsTheSharesFile(t *testing.T) {
	lab.AnyKernel(t)
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			_, id := startContainer(t, "", lab.Limits{}, lab.Work{HoldBytes: 16 << 20})
			s := newSite(t)
			up := s.start("usagebus", "up", "--listen=127.0.0.1:0", "--http=127.0.0.1:0")
			up.WaitFor(`(?i)^\s*tenant\s.*cpu.*mem`)
			up.WaitFor(`^\s*` + id + `\s.*MiB.*%`)
			up.Stop(signal)
			file := sharesFile{t: t, path: filepath.Join(s.dataDir, "shares.log")}
			if got := file.last(id).mebibytes; got < 16 {
				t.Errorf("shares.log gives %v MiB for a container that holds 16", got)
			}
		})
	}
}

func TestProgramsNeedNoRoot(t *testing.T) {
	t.Parallel()
	_, id := startContainer(t, "", lab.Limits{}, lab.Work{HoldBytes: 16 << 20})
	const nobody = 65534
	// The user may be unable to reach the checkout, or the test's own folders.
	home, err := os.MkdirTemp("/run", "nobody") //nolint:usetesting // See above.
	must.Succeed(t, err)
	must.Succeed(t, os.Chown(home, nobody, nobody))
	start := func(program string, args ...string) *lab.Process {
		path := filepath.Join(home, program)
		must.Succeed(t, exec.CommandContext(t.Context(), "install", lab.Program(t, program), path).Run())
		cmd := exec.Command(path, args...)
		cmd.Dir, cmd.Env = home, []string{"XDG_STATE_HOME=" + home + "/state"}
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
		return lab.StartCommand(t, cmd)
	}

	broker := start("usagebus", "broker", "--listen=127.0.0.1:0")
	publisher := start("usagebus-publisher")
	shares := start("usagebus-shares")
	shares.WaitFor(`^\d+#` + id + `#` + id + `#[^#]+#[1-9]\d+#`)
	for _, program := range []*lab.Process{shares, publisher, broker} {
		program.Stop(syscall.SIGTERM)
	}
}

func TestThePythonSubscriberReadsSamples(t *testing.T) {
	lab.AnyKernel(t)
	// Debian's python3-msgpack is for this interpreter, whichever is first on the path.
	python := lab.Need(t, "/usr/bin/python3")
	if exec.CommandContext(t.Context(), python, "-c", "import msgpack").Run() != nil {
		lab.Unavailable(t, "needs python3-msgpack, which is not installed")
	}
	// Even a frozen cgroup's usage falls by some 256 KiB for each CPU, when the kernel returns what it charged ahead.
	group, id := startContainer(t, "", lab.Limits{}, lab.Work{HoldBytes: 64 << 20})
	group.Freeze()
	s := newSite(t)
	s.startBroker()
	s.start("usagebus-publisher", quick, "--node=web.1")

	cmd := exec.Command(python, "../../../docs/subscriber.py")
	cmd.Env = []string{"NATS_URL=" + s.url()}
	sample := lab.StartCommand(t, cmd).WaitFor(`"node": "web\.1", "name": "` + id + `", "cpu_usage_us": (\d+), "mem_working_set_bytes": (\d+)`)
	for i, field := range []schema.Field{schema.CPUUsageUS, schema.MemWorkingSetBytes} {
		got, err := strconv.ParseFloat(sample[i+1], 64)
		must.Succeed(t, err)
		expectNear(t, field.String(), got, group.Stat().OrZero(field))
	}
}
