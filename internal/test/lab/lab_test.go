package lab_test

import (
	"testing"
	"time"

	"github.com/usagebus/usagebus/internal/test/lab"
	"github.com/usagebus/usagebus/internal/tool/refstat"
	"github.com/usagebus/usagebus/schema"
)

func TestMain(m *testing.M) { lab.Main(m) }

func TestWorkIsChargedToItsCgroup(t *testing.T) {
	disk := lab.NewDisk(t, 4<<20)
	group := lab.NewCgroup(t, lab.DockerPath("charged"), lab.Limits{Disk: disk, MemoryBytes: 64 << 20})
	group.Start(lab.Work{HoldBytes: 16 << 20, File: disk.Path, Direct: true, WriteBytes: 2 << 20, ReadBytes: 1 << 20, BurnFor: 50 * time.Millisecond})
	group.Freeze()

	stat := group.Stat()
	for field, least := range map[schema.Field]float64{
		schema.CPUUsageUS: 50_000, schema.MemAnonBytes: 15 << 20, schema.MemAllocBytes: 64 << 20,
		schema.IOWriteBytes: 2 << 20, schema.IOReadBytes: 1 << 20,
	} {
		if got := stat.OrZero(field); got < least {
			t.Errorf("%v = %v, want at least %v", field, got, least)
		}
	}

	group.Remove()
	if _, err := refstat.Read(group.Path); err == nil {
		t.Error("the cgroup can still be read after Remove")
	}
}

func TestOOMWorkIsKilled(t *testing.T) {
	group := lab.NewCgroup(t, lab.DockerPath("oom"), lab.Limits{MemoryBytes: 32 << 20})
	if status := group.Start(lab.Work{OOM: true}).Wait(); status != -1 {
		t.Errorf("exit status %d, want death by a signal", status)
	}
	if group.Stat().OrZero(schema.OOMKills) == 0 {
		t.Error("the kernel counted no OOM kill")
	}
}
