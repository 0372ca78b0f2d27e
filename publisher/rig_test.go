package publisher_test

import (
	"iter"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/usagebus/usagebus/internal/test/lab"
	"github.com/usagebus/usagebus/publisher"
	"github.com/usagebus/usagebus/schema"
)

func TestMain(m *testing.M) { lab.Main(m) }

const (
	mib    = 1 << 20
	second = 1e6
	absent = -1
)

var (
	idA, idB = strings.Repeat("a", 64), strings.Repeat("b", 64)
	dockerA  = "docker/" + idA
	dockerB  = "docker/" + idB
)

// rig drives a sampler tick by tick.
type rig struct {
	t       *testing.T
	config  publisher.Config
	state   string
	sampler *publisher.Sampler
}

// captured samples a made-up tree, and reads everything at each tick.
func captured(t *testing.T, files ...lab.Files) *rig {
	return newRig(t, publisher.Config{Rootfs: lab.Tree(t, files...)})
}

// live samples the private host's real cgroups, with the default skipping.
func live(t *testing.T) *rig {
	lab.NeedPrivateHost(t)
	return newRig(t, publisher.Config{Rootfs: "/", MaxStale: time.Hour})
}

func newRig(t *testing.T, config publisher.Config) *rig {
	config.Node, config.Interval = "test", time.Second
	r := &rig{t: t, config: config, state: t.TempDir()}
	t.Cleanup(r.stop)
	return r
}

// stop ends the run. The next tick starts another.
func (r *rig) stop() {
	if r.sampler != nil {
		if err := r.sampler.Close(); err != nil {
			r.t.Error(err)
		}
		r.sampler = nil
	}
}

func (r *rig) write(files ...lab.Files) { lab.Write(r.t, r.config.Rootfs, files...) }

func (r *rig) remove(path string) {
	if err := os.RemoveAll(filepath.Join(r.config.Rootfs, "sys/fs/cgroup", path)); err != nil {
		r.t.Fatal(err)
	}
}

// tick is a tick's messages, as a subscriber decodes them.
type tick struct {
	t          *testing.T
	node       sample
	containers []sample
	events     []sample
}

type sample struct {
	*schema.Message
	t *testing.T
}

func (r *rig) tick() tick {
	r.t.Helper()
	return r.take((*publisher.Sampler).Tick)
}

// lastTick ends the run cleanly.
func (r *rig) lastTick() tick {
	r.t.Helper()
	defer r.stop()
	return r.take((*publisher.Sampler).LastTick)
}

func (r *rig) take(sampleAt func(*publisher.Sampler, time.Time) iter.Seq[*schema.Message]) tick {
	r.t.Helper()
	if r.sampler == nil {
		var err error
		if r.sampler, err = publisher.NewSampler(r.config, r.state); err != nil {
			r.t.Fatal(err)
		}
	}
	found := tick{t: r.t}
	for m := range sampleAt(r.sampler, time.Now()) {
		decoded, err := schema.Unmarshal(schema.Marshal(m))
		if err != nil {
			r.t.Fatalf("%s does not decode: %v", m.AppendJSON(nil), err)
		}
		switch s := (sample{decoded, r.t}); m.Type {
		case schema.TypeNode:
			found.node = s
		case schema.TypeContainer:
			found.containers = append(found.containers, s)
		default:
			found.events = append(found.events, s)
		}
	}
	return found
}

func (k tick) find(cgroup string) (sample, bool) {
	for _, s := range k.containers {
		if s.Cgroup == "/"+strings.TrimPrefix(cgroup, "/") {
			return s, true
		}
	}
	return sample{}, false
}

func (k tick) at(cgroup string) sample {
	k.t.Helper()
	s, found := k.find(cgroup)
	if !found {
		k.t.Fatalf("none of the %d samples is of %s", len(k.containers), cgroup)
	}
	return s
}

func (k tick) count(want int) tick {
	k.t.Helper()
	if len(k.containers) != want {
		k.t.Fatalf("%d samples, want %d", len(k.containers), want)
	}
	return k
}

// is checks a field, for which want may be absent.
func (s sample) is(field schema.Field, want float64) sample {
	s.t.Helper()
	got, present := s.Values.Get(field)
	if !present {
		got = absent
	}
	if got != want {
		s.t.Errorf("%s of %s%s is %v, want %v (%v is absent)", field, s.Type, s.Cgroup, got, want, absent)
	}
	return s
}

// in puts files, given as name and content in turn, in a folder under sys/fs/cgroup.
func in(dir string, namesAndContents ...string) lab.Files {
	return under(filepath.Join("sys/fs/cgroup", dir), namesAndContents...)
}

func under(dir string, namesAndContents ...string) lab.Files {
	files := lab.Files{dir + "/": ""}
	for i := 0; i < len(namesAndContents); i += 2 {
		files[filepath.Join(dir, namesAndContents[i])] = namesAndContents[i+1] + "\n"
	}
	return files
}

func (r *rig) move(from, to string) {
	top := filepath.Join(r.config.Rootfs, "sys/fs/cgroup")
	if err := os.Rename(filepath.Join(top, from), filepath.Join(top, to)); err != nil {
		r.t.Fatal(err)
	}
}

// kill ends the run and leaves its state as kill -9 would: the very files, since a copy is not trusted.
func (r *rig) kill() {
	r.t.Helper()
	left := filepath.Join(r.t.TempDir(), "state")
	if err := os.Rename(r.state, left); err != nil {
		r.t.Fatal(err)
	}
	r.stop()
	r.state = left
}
