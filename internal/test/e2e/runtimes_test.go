package e2e

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/usagebus/usagebus/internal/test/lab"
	"github.com/usagebus/usagebus/internal/test/must"
	"github.com/usagebus/usagebus/schema"
)

// sighting is a line of `usagebus tail --json`.
type sighting struct {
	Type, Event, ID, Name, Tenant, Runtime, Group, Image string
	Labels                                               map[string]string
	Final                                                bool
	CPU                                                  float64 `json:"cpu_usage_us"`
}

// wholeLines leaves out a last line that is still being written.
func wholeLines(p *lab.Process) string {
	text := p.Stdout()
	return text[:strings.LastIndexByte(text, '\n')+1]
}

func sightings(t testing.TB, p *lab.Process) (all []sighting) {
	t.Helper()
	for line := range strings.Lines(wholeLines(p)) {
		var s sighting
		if err := json.Unmarshal([]byte(line), &s); err != nil {
			t.Fatalf("%v in %q", err, line)
		}
		all = append(all, s)
	}
	return all
}

// startTailed starts a broker and a publisher, and returns a JSON tail that has seen a heartbeat.
func (s site) startTailed(publisherFlags ...string) *lab.Process {
	s.t.Helper()
	s.startBroker()
	s.url()
	tail := s.start("usagebus", "tail", "--json")
	s.start("usagebus-publisher", publisherFlags...)
	tail.WaitFor(`"type":"node"`)
	return tail
}

// engine is the command line of a real Docker or Podman that has testImage.
type engine struct {
	t       testing.TB
	command []string
}

const testImage = "localhost/busybox:test"

func (e engine) do(args ...string) string {
	e.t.Helper()
	return strings.TrimSpace(lab.Output(e.t, e.command[0], slices.Concat(e.command[1:], args)...))
}

func (e engine) run(args ...string) string {
	e.t.Helper()
	return e.do(append([]string{"run", "--network=none", "--ulimit=nofile=1024:1024", "--ulimit=nproc=1024:1024"}, args...)...)
}

// sleep starts a container for the length of the test, and returns its short id.
func (e engine) sleep(flags ...string) string {
	e.t.Helper()
	id := e.run(append(flags, "--detach", "--stop-signal=KILL", testImage, "/busybox", "sleep", "600")...)
	e.t.Cleanup(func() { e.do("rm", "--force", id) })
	return id[:12]
}

func (e engine) importImage() engine {
	e.t.Helper()
	archive, busybox := filepath.Join(e.t.TempDir(), "image.tar"), lab.Need(e.t, "busybox")
	engine{e.t, []string{"tar"}}.do("-chf", archive, "-C", filepath.Dir(busybox), "busybox")
	e.do("import", archive, testImage)
	return e
}

func startDocker(t testing.TB) engine {
	t.Helper()
	return engine{t, []string{lab.Need(t, "docker"), "--host=" + lab.StartDocker(t)}}.importImage()
}

func expectSighting(t *testing.T, tail *lab.Process, want sighting) {
	t.Helper()
	var got sighting
	lab.Eventually(t, "a sample named "+want.Name, func() bool {
		for _, got = range sightings(t, tail) {
			if got.Type == "container" && got.ID == want.ID && got.Name == want.Name {
				return true
			}
		}
		return false
	})
	if want.Type, want.CPU = got.Type, got.CPU; fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("got %+v\nwant %+v", got, want)
	}
}

func TestRealDockerContainersAreNamed(t *testing.T) {
	lab.AnyKernel(t)
	docker := startDocker(t)
	tail := newSite(t).startTailed(quick, "--label=team")
	id := docker.sleep("--name=web", "--label=com.docker.compose.project=shop", "--label=team=red", "--env=KEY=hush")
	expectSighting(t, tail, sighting{ID: id, Runtime: "docker", Name: "web", Tenant: "shop", Group: "shop", Image: testImage, Labels: map[string]string{"team": "red"}})
	id = docker.sleep("--name=solo", "--cgroup-parent=/elsewhere")
	expectSighting(t, tail, sighting{ID: id, Runtime: "docker", Name: "solo", Tenant: "solo", Image: testImage})
	if strings.Contains(tail.Stdout(), "hush") {
		t.Error("a container's environment was published")
	}
}

func TestRealPodmanContainersAreNamed(t *testing.T) {
	lab.AnyKernel(t)
	lab.Blank(t, "/var/lib/containers")
	podman := engine{t, []string{
		lab.Need(t, "podman"), "--cgroup-manager=cgroupfs", "--storage-driver=vfs", "--events-backend=file", "--runtime=runc",
	}}.importImage()
	tail := newSite(t).startTailed(quick, "--label=team")
	id := podman.sleep("--name=db", "--annotation=team=blue")
	expectSighting(t, tail, sighting{ID: id, Runtime: "podman", Name: "db", Tenant: "db", Image: testImage, Labels: map[string]string{"team": "blue"}})
	pod := podman.do("pod", "create", "--infra=false")
	id = podman.sleep("--name=member", "--pod="+pod)
	expectSighting(t, tail, sighting{ID: id, Runtime: "podman", Name: "member", Tenant: "member", Group: pod[:12], Image: testImage})
}

func TestOddNamesBreakNoOutput(t *testing.T) {
	lab.AnyKernel(t)
	var tenants []string
	for _, name := range []string{"a#b", "a.b.>", "a b *", "a\nb\r", "\x1b[2J\u009b\a", "\xff\xfe", `=1+1,"x"`} {
		lab.NewCgroup(t, "/usagebus/"+schema.Token(name)+"/"+schema.Token(name), lab.Limits{}).Start(lab.Work{})
		tenants = append(tenants, schema.CleanName(name))
	}
	const raw = "raw \x1b[31m\xff#"
	lab.NewCgroup(t, "/lxc.payload."+raw, lab.Limits{}).Start(lab.Work{})
	// A folder's name has at most 255 bytes, so the long one comes from a file.
	long := strings.Repeat("é#", 1400)
	group := lab.NewCgroup(t, "/odd"+lab.DockerPath(t.Name()), lab.Limits{})
	group.Start(lab.Work{})
	dockerRoot := lab.Tree(t, lab.Files{"containers/" + path.Base(group.Path) + "/config.v2.json": `{"Name":"/` + long + `"}`})
	tenants = append(tenants, schema.CleanName(raw), schema.CleanName(long))

	s := newSite(t)
	outputs := map[string]*lab.Process{"tail --json": s.startTailed(quick, "--docker-root", dockerRoot,
		"--include=cgroup=odd/*", "--include=raw *", "--include=cgroup=usagebus/*%*/*")}
	outputs["tail"] = s.start("usagebus", "tail")
	for _, format := range []string{"mesos", "table", "jsonl", "csv"} {
		outputs[format] = s.start("usagebus-shares", quick, "--format", format, "--instance", format)
	}
	for _, name := range []string{"tail --json", "jsonl"} {
		lab.Eventually(t, "every tenant in "+name, func() bool {
			seen := sightings(t, outputs[name])
			return !slices.ContainsFunc(tenants, func(tenant string) bool {
				return !slices.ContainsFunc(seen, func(s sighting) bool { return s.Tenant == tenant })
			})
		})
	}
	for name, output := range outputs {
		lab.Eventually(t, "two ticks in "+name, func() bool { return strings.Count(wholeLines(output), "raw ") > 4 })
		text := wholeLines(output)
		if !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && unicode.IsControl(r) }) || strings.Contains(text, "a\nb") {
			t.Errorf("%s has bytes that a terminal would act on: %q", name, text)
		}
	}
	for line := range strings.Lines(wholeLines(outputs["mesos"])) {
		if strings.Count(line, "#") != 7 && !strings.HasPrefix(line, "---") {
			t.Errorf("not 8 fields: %q", line)
		}
	}
	records, err := csv.NewReader(strings.NewReader(wholeLines(outputs["csv"]))).ReadAll()
	must.Succeed(t, err)
	for _, record := range records {
		if slices.ContainsFunc(record, func(cell string) bool { return strings.HasPrefix(cell, "=") }) {
			t.Errorf("a spreadsheet would run %q", record)
		}
	}
}

// BenchmarkDockerRunRm reports how many of 30 jobs of 50 to 500 ms get an exit, a
// final one and a name, and how much of their parent cgroup's CPU time the exits add up to.
func BenchmarkDockerRunRm(b *testing.B) {
	const jobs = 30
	docker := startDocker(b)
	parent := lab.NewCgroup(b, "/jobs", lab.Limits{})
	tail := newSite(b).startTailed()
	for n := range jobs {
		lifeUS := 50_000 + n*450_000/(jobs-1)
		docker.run("--rm", fmt.Sprint("--name=job-", n), "--cgroup-parent=/jobs", testImage,
			"/busybox", "sh", "-c", fmt.Sprint("while :; do :; done & /busybox usleep ", lifeUS))
	}
	time.Sleep(3 * time.Second)

	var exits, final, named, cpuUS float64
	for _, s := range sightings(b, tail) {
		if s.Event != string(schema.EventExit) || s.Runtime != "docker" {
			continue
		}
		exits, cpuUS = exits+1, cpuUS+s.CPU
		if s.Final {
			final++
		}
		if strings.HasPrefix(s.Name, "job-") {
			named++
		}
	}
	b.ReportMetric(exits, "exits")
	b.ReportMetric(final, "final")
	b.ReportMetric(named, "named")
	b.ReportMetric(100*cpuUS/parent.Stat().OrZero(schema.CPUUsageUS), "%cpu-counted")
}
