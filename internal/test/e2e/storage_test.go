package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/prometheus/procfs"

	"github.com/usagebus/usagebus/internal/platform/bus"
	"github.com/usagebus/usagebus/internal/test/lab"
	"github.com/usagebus/usagebus/schema"
)

// BenchmarkStorage gives what a sample costs the broker, with and without compression.
func BenchmarkStorage(b *testing.B) {
	check := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	for i := range 100 {
		lab.NewCgroup(b, lab.DockerPath(fmt.Sprint(i)), lab.Limits{CPUCores: 1, MemoryBytes: 256 << 20}).Start(lab.Work{})
	}
	for _, compress := range []string{"false", "true"} {
		b.Run("compress="+compress, func(b *testing.B) {
			s := newSite(b)
			broker := s.start("usagebus", "broker", "--listen=127.0.0.1:0", "--stream-compress="+compress)
			conn, err := bus.Flags{Server: s.url()}.Connect(b.Context(), "test")
			check(err)
			defer conn.Close()
			js, err := jetstream.New(conn)
			check(err)
			s.start("usagebus-publisher", "--interval=100ms")
			var state jetstream.StreamState
			for state.Msgs < 30_000 {
				time.Sleep(time.Second)
				stream, err := js.Stream(b.Context(), schema.StreamUsage)
				check(err)
				state = stream.CachedInfo().State
			}
			process, err := procfs.NewProc(broker.Pid)
			check(err)
			stat, err := process.Stat()
			check(err)
			var disk int64
			check(filepath.WalkDir(filepath.Join(s.dataDir, "broker"), func(path string, _ fs.DirEntry, _ error) error {
				if info, err := os.Stat(path); err == nil {
					disk += info.Size()
				}
				return nil
			}))
			samples := float64(state.Msgs)
			b.ReportMetric(float64(state.Bytes)/samples, "stream-B/sample")
			b.ReportMetric(float64(disk)/samples, "disk-B/sample")
			b.ReportMetric(stat.CPUTime()*1e6/samples, "broker-µs/sample")
		})
	}
}
