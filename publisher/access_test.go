package publisher_test

import (
	"strings"
	"testing"

	"github.com/usagebus/usagebus/internal/test/lab"
	"github.com/usagebus/usagebus/publisher"
)

func TestACapturedTreeLacksNothing(t *testing.T) {
	if lacks := publisher.Lacks(lab.Tree(t, lab.Files{"proc/stat": "", "sys/fs/cgroup/cgroup.events": ""})); lacks != nil {
		t.Error(lacks)
	}
}

func TestAContainerIsToldWhatItLacks(t *testing.T) {
	lab.NeedPrivateHost(t) // which has a PID namespace and cgroup mounts of its own
	lacks := publisher.Lacks("/")
	if len(lacks) != 2 || !strings.Contains(lacks[0], "PID namespace") || !strings.Contains(lacks[1], "cgroup mount") {
		t.Errorf("got %q", lacks)
	}
}
