package identity

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/usagebus/usagebus/internal/test/lab"
	"github.com/usagebus/usagebus/schema"
)

func TestOnlyAUsersContainerIsNamedByThem(t *testing.T) {
	r, _ := newResolver(t, Config{Runtimes: []string{"whole=user-88.slice"}}, machine)
	for path, want := range map[string]string{
		annsOwn + "docker/<c>":                        "ann",
		annsOwn + "slurm/uid_0/job_1":                 "ann",
		"user.slice/user-77.slice/usagebus/team/make": "77",
		annsOwn + "editor.service":                    "",
		"user.slice/user-0.slice/usagebus/team/make":  "",
		"user.slice/user-88.slice":                    "",
		"docker/<a>":                                  "",
	} {
		if _, w := innermost(r, path); w.NamedBy != want {
			t.Errorf("%s is named by %q, want %q", path, w.NamedBy, want)
		}
	}
}

// slowRuntime names every container "named", in the time that takes gives for its user.
func slowRuntime(r *Resolver, takes func(user int) time.Duration) {
	r.runtimes = []runtime{{
		name: "slow", kind: Container, rootless: true, patterns: paths(`slow-\d+`),
		describe: func(_ *Resolver, s subject) bool {
			time.Sleep(takes(s.user))
			s.w.Name = "named"
			return true
		},
	}}
}

func TestAUsersSlowFilesHoldUpOnlyTheirOwnNames(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const ann, bob, annsLookup = 1000, 1001, 100 * time.Millisecond
		r, _ := newResolver(t, Config{}, machine)
		slowRuntime(r, func(user int) time.Duration { return map[int]time.Duration{ann: annsLookup}[user] })
		ask := func(user, count int) (matches []*Match) {
			for i := range count {
				m := r.Match(fmt.Sprintf("user-%d.slice/slow-%d", user, i), true)
				r.Describe(&m, new(m.Workload), nil)
				matches = append(matches, &m)
			}
			return matches
		}
		named := func(matches []*Match) (count int) {
			for _, m := range matches {
				var w schema.Workload
				if m.TakeNames(&w) && w.Name == "named" {
					count++
				}
			}
			return count
		}

		began := time.Now()
		anns, bobs := ask(ann, 2*maxLookups), ask(bob, 3)
		synctest.Wait()
		if waited := time.Since(began); waited != 0 || named(bobs) != 3 {
			t.Errorf("asking took %v, and %d of another user's 3 containers have names", waited, named(bobs))
		}
		time.Sleep(time.Minute)
		if spent := time.Duration(named(anns)) * annsLookup; spent < 60*namingAllowance || spent > 60*namingAllowance+namingBurst+annsLookup {
			t.Errorf("the user's names took %v of a minute", spent)
		}
		time.Sleep(time.Hour)
		if got := named(anns); got < maxLookups || got > maxLookups+1 {
			t.Errorf("%d containers waited for a name, want %d", got, maxLookups)
		}
	})
}

func TestAUsersContainerCanBeRenamed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, root := newResolver(t, Config{}, machine)
		m, w := innermost(r, annsOwn+"docker/<c>")
		lab.Write(t, root, lab.Files{"home/ann/.local/share/docker/containers/" + strings.Repeat("c", 64) + "/config.v2.json": `{"Name":"/new"}`})
		time.Sleep(renameCheckEvery)
		r.Describe(&m, &w, nil)
		r.AwaitNames(time.Minute)
		if !m.TakeNames(&w) || w.Name != "new" {
			t.Errorf("got %+v", w)
		}
	})
}
