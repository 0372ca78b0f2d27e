package publisher_test

import (
	"os"
	"testing"

	"github.com/usagebus/usagebus/internal/test/lab"
	"github.com/usagebus/usagebus/schema"
)

func TestAFolderWithNothingMountedIsNoHierarchy(t *testing.T) {
	lab.NeedPrivateHost(t)
	if lab.V2() {
		t.Skip("cgroup v2 has one hierarchy")
	}
	const stray = "/sys/fs/cgroup/a,memory"
	lab.Write(t, stray, lab.Files{"/": ""})
	defer os.Remove(stray)
	container := lab.NewCgroup(t, lab.DockerPath(t.Name()), lab.Limits{MemoryBytes: 64 << 20})
	container.Start(lab.Work{})
	live(t).tick().at(container.Path).is(schema.MemLimitBytes, 64<<20)
}
