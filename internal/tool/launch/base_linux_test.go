package launch

import (
	"testing"

	"github.com/usagebus/usagebus/internal/test/lab"
)

func TestV1BaseIsBelowAllOfTheCallersCgroups(t *testing.T) {
	if base, err := deepest([]string{"", "/", "/a/b", "/a"}); base != "/a/b" || err != nil {
		t.Errorf("got %q, %v", base, err)
	}
	if base, err := deepest([]string{"/a", "/ab"}); err == nil {
		t.Errorf("%q is not below /a", base)
	}
}

func TestV2BaseEscapesNoLimit(t *testing.T) {
	free := lab.Files{"a/b/cgroup.type": "domain\n", "a/b/memory.max": "max\n", "a/b/cpu.max": "max 100000\n", "a/b/misc.max": "sev max\n", "a/b/cpuset.cpus": "\n"}
	if base, err := baseOnV2(lab.Tree(t, free), "/a/b"); base != "/a" || err != nil {
		t.Errorf("got %q, %v", base, err)
	}
	for file, text := range map[string]string{
		"memory.high": "4096\n", "cpu.max": "50000 100000\n", "pids.max": "9\n", "cpuset.cpus": "0-1\n", "io.max": "8:0 rbps=max wbps=1\n",
	} {
		if base, err := baseOnV2(lab.Tree(t, free, lab.Files{"a/b/" + file: text}), "/a/b"); err == nil {
			t.Errorf("%q escapes %s", base, file)
		}
	}
}
