package folder

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/usagebus/usagebus/internal/platform/cli"
	"github.com/usagebus/usagebus/internal/platform/stored/storedtest"
	"github.com/usagebus/usagebus/internal/test/lab"
)

func TestShape(t *testing.T) { storedtest.CheckShape(t, "node", format) }

// run is a publisher that has started.
type run struct {
	*cli.Instance
	*Names
}

func start(t *testing.T, dataDir, node, scope string) run {
	t.Helper()
	owner := Owner{Node: node, Scope: scope}
	locked, err := Lock(cli.DataDir{DataDir: dataDir}, "", owner)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = locked.Close() })
	return run{locked, OpenNames(locked.Dir, owner)}
}

func (r run) wantFormer(t *testing.T, want string) run {
	t.Helper()
	if got := r.FormerOnceSent(); got != want {
		t.Errorf("the former name of %q is %q, want %q", r.node, got, want)
	}
	return r
}

func (r run) sendAndStop() {
	r.Confirmed(r.node)
	_ = r.Close()
}

func TestAnyNodeLeavesTheOtherProgramsTheirFolders(t *testing.T) {
	dataDir := cli.DataDir{DataDir: t.TempDir()}
	lab.Write(t, dataDir.DataDir, lab.Files{"shares.log": "x"})
	for _, instance := range []string{"web", "broker", "usage", "usagebus-up", "mine"} {
		locked, err := dataDir.Lock(instance)
		if err != nil {
			t.Fatal(err)
		}
		defer locked.Close()
	}
	dots := strings.Repeat(".", 199)
	for _, node := range []string{"web", "broker", "usage", "usagebus-up", "mine", "shares.log", parentName, ".lock", "..", "a/b", dots + "a", dots + "b"} {
		r := start(t, dataDir.DataDir, node, "").wantFormer(t, "")
		if filepath.Dir(r.Dir) != filepath.Join(dataDir.DataDir, parentName) || !exists(filepath.Join(r.Dir, namesFile)) {
			t.Errorf("the folder of %q is %s", node, r.Dir)
		}
	}
}

func TestInstanceThatCannotWorkIsRefused(t *testing.T) {
	for _, instance := range []string{"web", "Broker", "usage", "usagebus-log", strings.Repeat(".", 100)} {
		_, err := Lock(cli.DataDir{DataDir: t.TempDir()}, instance, Owner{Node: "a"})
		if err == nil || !strings.Contains(err.Error(), "--instance") {
			t.Errorf("%s: %v", instance, err)
		}
	}
}

func TestFolderFollowsItsNodeThroughRenames(t *testing.T) {
	dataDir := t.TempDir()
	first := start(t, dataDir, "a", "").wantFormer(t, "")
	lab.Write(t, first.Dir, lab.Files{"ledger": "books"})
	first.sendAndStop()

	// These two are killed before they send anything.
	_ = start(t, dataDir, "b", "").wantFormer(t, "a").Close()
	_ = start(t, dataDir, "b", "").wantFormer(t, "a").Close()
	start(t, dataDir, "c", "").wantFormer(t, "a").sendAndStop()
	start(t, dataDir, "c", "").wantFormer(t, "a").sendAndStop()
	if last := start(t, dataDir, "a", "").wantFormer(t, "c"); !exists(filepath.Join(last.Dir, "ledger")) {
		t.Error("the ledger was left behind")
	}
}

func TestOtherPublishersKeepTheirFolders(t *testing.T) {
	dataDir := t.TempDir()
	a := start(t, dataDir, "a", "host")
	start(t, dataDir, "beside a running one", "host").wantFormer(t, "").sendAndStop()
	if _, err := Lock(cli.DataDir{DataDir: dataDir}, "", Owner{Node: "a"}); err == nil || !strings.Contains(err.Error(), "already running") {
		t.Errorf("a second copy got %v", err)
	}
	a.sendAndStop()
	start(t, dataDir, "beside two that are stopped", "host").wantFormer(t, "").sendAndStop()
	start(t, dataDir, "of another root", "guest").wantFormer(t, "").sendAndStop()
	start(t, dataDir, "of a third root", "capture").wantFormer(t, "").sendAndStop()
	if dirs := subfolders(filepath.Join(dataDir, parentName)); len(dirs) != 5 {
		t.Errorf("the folders are %q", dirs)
	}
}

func TestNameThatIsTakenAgainIsNoFormerName(t *testing.T) {
	dataDir := t.TempDir()
	start(t, dataDir, "a", "").sendAndStop()
	b := start(t, dataDir, "b", "").wantFormer(t, "a")
	start(t, dataDir, "a", "").wantFormer(t, "")
	b.sendAndStop()
	start(t, dataDir, "b", "").wantFormer(t, "")
}

func TestFlatFolderIsTakenUpWhole(t *testing.T) {
	for name, c := range map[string]struct{ flat, node, former, stays string }{
		"under its name":        {flat: "a%2Eb", node: "a.b"},
		"under a new name":      {flat: "a%2Eb", node: "c", former: "a.b"},
		"from among the page's": {flat: "web", node: "web", stays: "secret"},
	} {
		t.Run(name, func(t *testing.T) {
			dataDir := lab.Tree(t, lab.Files{"usagebus-shares/lock": "", "usagebus-shares/state.msgpack": "x"})
			flat := filepath.Join(dataDir, c.flat)
			state := lab.Files{"outbox/1.tick": "tick", "ledger": "books", "trees": "trees"}
			lab.Write(t, flat, state, lab.Files{"lock": ""})
			if c.stays != "" {
				lab.Write(t, flat, lab.Files{c.stays: "x"})
			}
			r := start(t, dataDir, c.node, "").wantFormer(t, c.former)
			for file, want := range state {
				if got, _ := os.ReadFile(filepath.Join(r.Dir, file)); string(got) != want {
					t.Errorf("%s has %q", file, got)
				}
			}
			if exists(filepath.Join(flat, c.stays)) != (c.stays != "") || hasState(flat) {
				t.Errorf("%s is not left with just what is another program's", flat)
			}
		})
	}
}
