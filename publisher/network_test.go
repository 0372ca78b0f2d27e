package publisher_test

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/usagebus/usagebus/internal/test/lab"
	"github.com/usagebus/usagebus/schema"
)

// networked gives a container one process, which started at the jiffy of its pid.
func networked(dir string, pid, namespace int) []lab.Files {
	return []lab.Files{
		used(dir, 1), in(dir, "cgroup.procs", fmt.Sprint(pid)),
		{fmt.Sprintf("proc/%d/ns/net", pid): fmt.Sprintf("-> net:[%d]", namespace), fmt.Sprintf("proc/%d/net", pid): fmt.Sprintf("-> ../net%d", namespace)},
		under(fmt.Sprint("proc/", pid), "stat", fmt.Sprintf("%d (x) S%s %d%s", pid, strings.Repeat(" 0", 18), pid, strings.Repeat(" 0", 30))),
	}
}

func received(namespace, bytes int) lab.Files {
	return under(fmt.Sprint("proc/net", namespace), "dev", netDev(map[string]int{"lo": 9999, "eth0": bytes}))
}

func TestNamespaceCountsOnce(t *testing.T) {
	dockerC, onHost, hidden := "docker/"+strings.Repeat("c", 64), "host.service", "hidden.service"
	for _, restart := range []bool{false, true} {
		t.Run(fmt.Sprint("restart ", restart), func(t *testing.T) {
			r := captured(t, received(1, 5000), received(2, 100), used(hidden, 1), in(hidden, "cgroup.procs", "50"))
			r.write(lab.Files{"proc/1/ns/net": "-> net:[1]"})
			r.write(networked(dockerA, 20, 2)...)
			r.write(networked(dockerB, 10, 2)...)
			r.write(networked(dockerC, 30, 2)...)
			r.write(networked(onHost, 40, 1)...)
			k := r.tick()
			k.at(dockerB).is(schema.NetRxBytes, 100).is(schema.NetRxPackets, 2).is(schema.NetRxDrops, 3).
				is(schema.NetTxBytes, 40).is(schema.NetTxPackets, 5).is(schema.NetTxDrops, 6)
			for _, other := range []string{dockerA, dockerC, onHost, hidden} {
				k.at(other).is(schema.NetRxBytes, absent)
			}

			if restart {
				r.stop()
			}
			r.remove(dockerB)
			r.tick().at(dockerA).is(schema.NetRxBytes, 0)
			r.write(received(2, 130))
			r.stop()
			k = r.tick()
			k.at(dockerA).is(schema.NetRxBytes, 30)
			k.at(dockerC).is(schema.NetRxBytes, absent)
		})
	}
}

func TestRealNamespaceHasFinalCounters(t *testing.T) {
	r := live(t)
	r.tick()
	container := lab.NewCgroup(t, lab.DockerPath("networked"), lab.Limits{})
	// Under another name the loopback device counts. Each datagram on it is answered by a refusal.
	cmd := exec.Command("unshare", "--net", "bash", "-ec", `ip link set lo name eth0 up; echo apart; read -r _
		for n in 1 2 3; do echo hello >/dev/udp/127.0.0.1/9; done`)
	gate, err := cmd.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	process := lab.StartCommand(t, cmd)
	process.WaitFor("apart")
	container.Add(process.Pid)
	r.tick().at(container.Path).is(schema.NetTxPackets, 0)
	_, _ = fmt.Fprintln(gate)
	if process.Wait() != 0 {
		t.Fatal("the sender failed")
	}
	r.awaitExit(container.Path).is(schema.NetTxPackets, 6).is(schema.NetRxPackets, 6)
}
