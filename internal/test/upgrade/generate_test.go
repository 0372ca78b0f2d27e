package upgrade

import (
	"archive/zip"
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sys/unix"

	"github.com/usagebus/usagebus/internal/test/lab"
	"github.com/usagebus/usagebus/internal/test/must"
	"github.com/usagebus/usagebus/schema"
)

var generateFrom = flag.String("generate", "", "store what the programs in this folder write; testdata/generate gives it")

var endings = map[string]syscall.Signal{"stopped": syscall.SIGTERM, "killed": syscall.SIGKILL}

// manifest is what a test must know of a stored folder. It lies beside the folder in its archive.
type manifest struct {
	truth
	Layout string `json:"layout"`
	// The queues are named for their outputs' URLs.
	Webhook      outputRecord `json:"webhook"`
	Alertmanager outputRecord `json:"alertmanager"`
	// UnitID is the number by which the ledger knows the unit's cgroup.
	UnitID   uint64 `json:"unit_id"`
	UptimeUS int64  `json:"uptime_us"`
}

type outputRecord struct {
	URL  string   `json:"url"`
	Told []change `json:"told"`
}

// TestGenerate runs in a virtual machine whose clock is years behind. So the
// folders are long past every age limit from the start, and no test changes with time.
func TestGenerate(t *testing.T) {
	if *generateFrom == "" {
		t.Skip("testdata/generate runs this")
	}
	if time.Now().Year() != 2020 {
		t.Fatal("this sets the clock, so it runs only in the virtual machine of testdata/generate")
	}
	release := programsIn(*generateFrom)
	stories := map[string]*story{}
	for layout := range layouts {
		for ending := range endings {
			name := layout + "-" + ending
			stories[name] = newStory(newSite(t, "/var/lib/usagebus/"+name))
		}
	}
	inEach := func(act func(s *story, layout, ending string)) {
		var acts sync.WaitGroup
		for name, s := range stories {
			layout, ending, _ := strings.Cut(name, "-")
			acts.Go(func() { act(s, layout, ending) })
		}
		acts.Wait()
		if t.Failed() {
			t.FailNow()
		}
	}

	inEach(func(s *story, layout, _ string) { s.firstDay(release, layouts[layout]) })
	tomorrow := unix.NsecToTimeval(time.Now().Add(24 * time.Hour).UnixNano())
	must.Do(unix.Settimeofday(&tomorrow))
	inEach(func(s *story, layout, ending string) {
		s.secondDay(release, layouts[layout], endings[ending])
		s.store(layout, filepath.Join(os.Getenv("OUT"), layout+"-"+ending+".zip"))
	})
}

// firstDay gives the log a day to close.
func (s *story) firstDay(release programs, layout []service) {
	s.start(release, layout...)
	s.awaitLog()
	// No flag lifts the 30 days for which alerts are kept.
	js := must.Get(jetstream.New(s.connect(release)))
	config := must.Get(js.Stream(s.t.Context(), schema.StreamAlerts)).CachedInfo().Config
	config.MaxAge = 0
	must.Get(js.UpdateStream(s.t.Context(), config))

	s.rename("till").Remove()
	s.tick()
	s.awaitLog()
	s.end(syscall.SIGTERM, layout...)
}

// secondDay leaves the rest of the story in the stream, where no consumer has read it, and then in the outbox.
func (s *story) secondDay(release programs, layout []service, ending syscall.Signal) {
	s.node = lab.NewFakeNode(s.t, "second")
	s.start(release, layout...)
	s.before()
	s.end(ending, up, usageLog, shares, alerts)
	if s.running[broker] == nil {
		s.start(release, broker, publisher)
	}
	s.after()
	s.end(ending, broker)
	s.workUnsent()
	s.end(ending, publisher)

	if s.text("usage/*.rename.jsonl.gz") == "" || strings.Contains(s.text("alerts.jsonl"), "Pending") {
		s.t.Errorf("%s lacks a closed day or a pending alert", s.dir)
	}
}

// store archives the data folder less its secrets, the node's files, and the manifest.
func (s *story) store(layout, path string) {
	dir := s.t.TempDir()
	for _, secret := range []string{"broker/secret", "broker/url", "web/secret"} {
		must.Do(os.RemoveAll(s.path(secret)))
	}
	must.Do(os.CopyFS(filepath.Join(dir, "data"), os.DirFS(s.dir)))
	must.Do(os.CopyFS(filepath.Join(dir, "node"), os.DirFS(s.node.Root)))
	text := must.Get(json.MarshalIndent(manifest{
		truth: s.truth, Layout: layout, UnitID: folderID(s.unit.Dir()), UptimeUS: lab.UptimeUS(),
		Webhook:      outputRecord{s.webhook.URL, s.webhook.changes()},
		Alertmanager: outputRecord{s.alertmanager.URL, s.alertmanager.changes()},
	}, "", "  "))
	lab.Write(s.t, dir, lab.Files{"manifest.json": string(text)})

	file := must.Get(os.Create(path))
	archive := zip.NewWriter(file)
	must.Do(archive.AddFS(os.DirFS(dir)))
	must.Do(archive.Close())
	must.Do(file.Close())
}

// folderID returns the number by which a publisher tells a made-up cgroup from a later one at its path.
func folderID(dir string) uint64 {
	var info unix.Statx_t
	must.Do(unix.Statx(unix.AT_FDCWD, dir, 0, unix.STATX_INO|unix.STATX_BTIME, &info))
	return info.Ino ^ uint64(info.Btime.Nsec)<<32
}
