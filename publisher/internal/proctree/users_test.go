package proctree

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/usagebus/usagebus/internal/test/lab"
	"github.com/usagebus/usagebus/schema"
)

const ann, bob = 1000, 1001

// wantOwner checks a tree's tenant, the user who named it, and the tree that it was taken out of.
func (r *rig) wantOwner(name, want string) {
	r.Helper()
	w := r.sample(name).Workload
	if got := fmt.Sprintf("%s by %s in %s", w.Tenant, w.NamedBy, w.OuterName); got != want {
		r.Errorf("%s belongs to %q, want %q", name, got, want)
	}
}

func TestAUsersTreeInsideRootsIsPaidForByIt(t *testing.T) {
	r := newRig(t, []fake{{pid: 10, parent: 1, uid: ann}, {pid: 11, parent: 10, uid: ann, cpu: 5, kib: 100}})
	r.announce("job", 0, "pid=10\ntenant=physics\ncpus=2")
	r.tick()
	r.announce("hers", ann, "pid=11\ncpus=999999\nmemory=1Gi")
	r.tick()
	r.wantOwner("hers", "physics by ann in job")
	r.want("job", schema.CPUAllocCores, 2)
	r.want("job", schema.MemWorkingSetBytes, 100<<10)
	r.want("hers", schema.CPUAllocCores, 0)
	if hers := r.sample("hers"); hers.Values.Has(schema.MemAllocBytes) || hers.StartUptimeUS <= r.found.PreviousUptimeUS {
		t.Errorf("want no memory allocation, and a start that has it charged from zero: %s", hers.AppendJSON(nil))
	}

	r.remove(10)
	r.restart()
	r.tick()
	r.wantEvents("") // root's tree lives on in hers
	r.wantOwner("hers", "physics by ann in job")
	r.remove(11)
	r.tick()
	r.wantEvents("exit job final=false;exit hers final=false;")
	r.wantOwner("hers", "physics by ann in job")
}

func TestAUserCannotForestallOrChangeRootsClaim(t *testing.T) {
	for _, terms := range []string{"", "supervisor=true", "ended=true"} {
		r := newRig(t, []fake{{pid: 10, parent: 1, uid: ann}})
		r.announce("hers", ann, "pid=10\n"+terms)
		r.tick()
		r.wantOwner("hers", "ann by ann in ")
		path := r.announce("job", 0, "pid=10\ntenant=physics")
		r.tick()
		r.must(os.Remove(path))
		r.announce("job", ann, "pid=10\nended=true")
		r.set(fake{pid: 10, parent: 1, uid: ann, cpu: 7})
		r.tick()
		r.wantEvents("")
		r.wantOwner("job", "physics by  in ")
		r.wantCPU("job", 7)
	}
}

func TestAUsersPidFileIsOnlyTheirWord(t *testing.T) {
	if os.Geteuid() != 0 {
		lab.Unavailable(t, "only root can make files of other users")
	}
	const yarn = "container_17_0001_01_000002"
	for name, c := range map[string]struct {
		folderOwner, fileOwner, process int
		trusted                         []string
		want                            string // "" for a refusal
	}{
		"her own process":             {ann, ann, ann, nil, "ann by ann in "},
		"another's process":           {ann, ann, bob, nil, ""},
		"root's file in her folder":   {ann, 0, bob, nil, ""},
		"a system account's file":     {999, 999, bob, nil, "application_17_0001 by  in "},
		"the file of a trusted owner": {ann, ann, bob, []string{"ann"}, "application_17_0001 by  in "},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, []fake{{pid: 10, parent: 1, uid: c.process}}, "/jobs/*/*.pid")
			r.config.TrackOwner = c.trusted
			r.restart()
			lab.Write(t, r.root, lab.Files{"jobs/a/" + yarn + ".pid": "10\n"})
			r.must(os.Chown(r.root+"/jobs/a", c.folderOwner, 0))
			r.must(os.Chown(r.root+"/jobs/a/"+yarn+".pid", c.fileOwner, 0))
			r.tick()
			if c.want != "" {
				r.wantOwner(yarn, c.want)
			} else if len(r.found.Guests) != 0 || r.faults.Count() != 1 {
				t.Errorf("%d trees and %d faults, want 0 and 1", len(r.found.Guests), r.faults.Count())
			}
		})
	}
}

func TestATickDoesNotWaitForASearchThatHangs(t *testing.T) {
	r := newRig(t, []fake{{pid: 10, parent: 1}}, "/jobs/*.pid")
	search := r.collector.searches[0]
	r.collector.proc.live = true
	search.results = make(chan searchResult, 1) // as if one were under way
	r.collector.awaitSearch(search)
	r.announce("a", 0, "pid=10")
	r.tick()
	r.want("a", schema.Pids, 1)

	search.results <- searchResult{took: time.Minute}
	r.tick()
	r.tick()
	if search.results != nil || !search.wasSlow {
		t.Error("a slow search was followed by another at once")
	}
}

func TestAUserHasOnlySoManyTrees(t *testing.T) {
	r := newRig(t, []fake{{pid: 1, uid: bob}})
	for pid := 10; pid < 10+maxUserTrees+20; pid++ {
		r.set(fake{pid: pid, uid: ann})
		r.announce(fmt.Sprint(pid), ann, fmt.Sprint("pid=", pid))
	}
	r.tick()
	r.announce("his", bob, "pid=1")
	r.tick()
	r.want("his", schema.Pids, 1)
	if got := len(r.found.Containers) - 1; got != maxUserTrees {
		t.Errorf("%d of her trees are followed, want %d", got, maxUserTrees)
	}
}

func TestAUsersTreeWithTooManyProcessesEnds(t *testing.T) {
	if testing.Short() {
		t.Skip("does not depend on the cgroup version")
	}
	r := newRig(t, []fake{{pid: 10, parent: 1, uid: ann}})
	r.announce("a", ann, "pid=10")
	for pid := 11; pid < 10+maxUserProcesses; pid++ {
		r.set(fake{pid: pid, parent: 10, uid: ann})
	}
	r.tick()
	r.set(fake{pid: 5000, parent: 10, uid: ann}, fake{pid: 5001, parent: 10, uid: ann})
	r.tick()
	r.wantEvents("exit a final=false;")
	if len(r.collector.members) != 0 {
		t.Errorf("%d processes are still read", len(r.collector.members))
	}
}

// flood writes files of ann's that announce nothing.
func (r *rig) flood(count int) {
	for i := range count {
		r.announce(fmt.Sprint("junk", i), ann, "")
	}
}

func TestAFloodHidesNoOnesAnnouncement(t *testing.T) {
	if testing.Short() {
		t.Skip("does not depend on the cgroup version")
	}
	r := newRig(t, []fake{{pid: 10, uid: bob}, {pid: 20, uid: bob}, {pid: 30, uid: bob}})
	r.announce("before", bob, "pid=10")
	r.flood(2*maxFiles + 100)
	r.announce("after", bob, "pid=20")
	began := time.Now()
	for range 3 {
		r.tick()
	}
	r.want("before", schema.Pids, 1)
	r.want("after", schema.Pids, 1)
	allowed := userReadsAtOnce + int(time.Since(began).Seconds()*userReadsPerSecond) + 1
	if read := r.collector.folder.usersFiles.of[ann]; read > allowed {
		t.Errorf("%d of her files were read, and her budget is %d", read, allowed)
	}

	// When notifications are lost, the folder is listed without waiting for ticks.
	r.announce("unnoticed", bob, "pid=30")
	r.collector.catchUp()
	if len(r.collector.trees) != 3 {
		t.Errorf("%d trees, want 3", len(r.collector.trees))
	}
}
