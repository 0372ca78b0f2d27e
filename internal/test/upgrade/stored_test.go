package upgrade

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/usagebus/usagebus/internal/test/lab"
	"github.com/usagebus/usagebus/internal/test/must"
	"github.com/usagebus/usagebus/schema"
)

// storedSite is a data folder that a release left, unpacked at another path.
type storedSite struct {
	*site
	manifest
	// nodeRoot has the node's files as they were then.
	nodeRoot string
}

// inEachStoredSite runs a test on each archive of each release.
func inEachStoredSite(t *testing.T, test func(*testing.T, storedSite)) {
	archives := must.Get(filepath.Glob("testdata/*/*.zip"))
	if len(archives) == 0 {
		t.Fatal("testdata has no archives")
	}
	tests := map[string]func(*testing.T){}
	for _, path := range archives {
		name := strings.TrimSuffix(strings.TrimPrefix(path, "testdata/"), ".zip")
		tests[name] = func(t *testing.T) { test(t, unpack(t, path)) }
	}
	lab.RunAtOnce(t, tests)
}

func unpack(t *testing.T, path string) storedSite {
	archive := must.Get(zip.OpenReader(path))
	defer archive.Close()
	dir := t.TempDir()
	must.Do(os.CopyFS(dir, archive))
	s := storedSite{site: newSite(t, filepath.Join(dir, "data")), nodeRoot: filepath.Join(dir, "node")}
	must.Do(json.Unmarshal(must.Get(os.ReadFile(filepath.Join(dir, "manifest.json"))), &s.manifest))
	return s
}

// standIn makes a receiver the one that the release knew. It has another port, and a queue is named for its URL.
func (s storedSite) standIn(r *receiver, old outputRecord) {
	r.taken = old.Told
	oldHash, newHash := schema.ShortHash(old.URL), schema.ShortHash(r.URL)
	for _, path := range must.Get(filepath.Glob(s.path("*/*-" + oldHash + ".msgpack"))) {
		must.Do(os.Rename(path, strings.Replace(path, oldHash, newHash, 1)))
	}
}

// The node has rebooted since. The rest of the story is in the stream and the outbox.
func TestAStoredFolderGoesOn(t *testing.T) {
	inEachStoredSite(t, func(_ *testing.T, stored storedSite) {
		stored.standIn(stored.webhook, stored.Webhook)
		stored.standIn(stored.alertmanager, stored.Alertmanager)
		stored.node.SetBootID("third")
		s := &story{site: stored.site, truth: stored.truth}
		s.start(today, layouts[stored.Layout]...)
		s.finish(today, layouts[stored.Layout])
	})
}

// The ledger and the trees last for one boot, so here the node is as it was.
func TestAStoredLedgerAndTreesGoOn(t *testing.T) {
	inEachStoredSite(t, func(t *testing.T, s storedSite) {
		s.node.Root = s.nodeRoot
		s.recogniseUnit()
		// Uptime does not go back within a boot. This waits only on a machine that has just started.
		time.Sleep(time.Duration(s.UptimeUS-lab.UptimeUS()) * time.Microsecond)
		s.start(today, broker)
		conn := s.connect(today)
		samples := must.Get(conn.SubscribeSync("usage.v1.node.*.container.*"))
		must.Do(conn.Flush())
		began := time.Now().Add(-interval)
		s.start(today, publisher)

		for unseen := map[string]bool{unitTenant: true, treeTenant: true}; len(unseen) > 0; {
			if time.Since(began) > lab.Patience {
				t.Fatalf("there is no sample of %v", unseen)
			}
			sample := must.Get(schema.Unmarshal(must.Get(samples.NextMsg(lab.Patience)).Data))
			if !unseen[sample.Tenant] || sample.TimeUS < began.UnixMicro() {
				continue
			}
			delete(unseen, sample.Tenant)
			if got, want := sample.Values.OrZero(schema.CPUUsageUS), s.CPU[sample.Tenant].Microseconds(); got != float64(want) {
				t.Errorf("%s has used %.0f µs, want %d", sample.Name, got, want)
			}
		}
	})
}

// recogniseUnit changes the ledger's eight bytes that come from the inode of
// the unit's folder, as no archive can bring an inode back.
func (s storedSite) recogniseUnit() {
	path := s.path(nodeName + "/ledger")
	ledger := must.Get(os.ReadFile(path))
	oldID := binary.BigEndian.AppendUint64(nil, s.UnitID)
	newID := binary.BigEndian.AppendUint64(nil, folderID(filepath.Join(s.nodeRoot, lab.Mountpoint, unitPath)))
	if bytes.Count(ledger, oldID) != 1 {
		s.t.Fatal("the ledger does not have the unit's number once")
	}
	must.Do(os.WriteFile(path, bytes.Replace(ledger, oldID, newID, 1), 0o600))
}
