package main

import (
	"os/exec"
	"testing"

	"github.com/usagebus/usagebus/internal/platform/broker/brokertest"
	"github.com/usagebus/usagebus/internal/test/lab"
)

func TestDoctorTellsAnOrdinaryUserWhatIsHidden(t *testing.T) {
	lab.NewCgroup(t, lab.DockerPath("doctor"), lab.Limits{}).Start(lab.Work{HoldBytes: 1 << 20})
	// The program runs from a descriptor, since its folder may be closed to that user.
	const script = `mount -t proc -o hidepid=2 proc /proc && ulimit -n 40 && exec 3<"$0" &&
		exec setpriv --reuid 65534 --regid 65534 --clear-groups /proc/self/fd/3 doctor --server "$1"`
	p := lab.StartCommand(t, exec.Command("unshare", "--mount", "sh", "-c", script, lab.Program(t, "usagebus"), brokertest.Start(t).URL))
	if status := p.Wait(); status != 0 {
		t.Errorf("warnings alone gave the status %d", status)
	}
	for _, want := range []string{`ok +memory`, `warn +names`, `warn +processes .*hidepid`, `warn +network`, `of (39|40) allowed`, `ok +clock`} {
		p.WaitFor(want)
	}
}

func TestDoctorFailsWithoutABroker(t *testing.T) {
	p := usagebus(t, "doctor", "--data-dir", t.TempDir())
	if status := p.Wait(); status != 1 {
		t.Errorf("the status is %d", status)
	}
	p.WaitFor(`FAIL +connection`)
}
