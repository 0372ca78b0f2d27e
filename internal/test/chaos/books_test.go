package chaos

import (
	"context"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/usagebus/usagebus/internal/test/lab"
	"github.com/usagebus/usagebus/internal/test/must"
	"github.com/usagebus/usagebus/schema"
)

var (
	killsApart = flag.Duration("kills-apart", 500*time.Millisecond, "time between the kills among real workloads")
	heedless   = flag.Bool("heedless", false, "let real workloads end while no publisher runs, which loses their last usage")
)

// mix is real workloads, in one cgroup for each tenant, where the kernel adds them up.
type mix struct {
	node    *node
	tenants map[string]*lab.Cgroup
	// watched is held for reading while a workload ends, and for writing while no publisher runs.
	watched sync.RWMutex
}

func (m *mix) start(tenant, name string) *lab.Cgroup {
	group := lab.NewCgroup(m.node.t, m.tenants[tenant].Path+"/"+name, lab.Limits{CPUCores: 0.05})
	group.Start(lab.Work{Burn: true})
	return group
}

// end kills a workload, and gives the publisher time to see it.
func (m *mix) end(group *lab.Cgroup) {
	if *heedless {
		group.Kill()
		time.Sleep(100 * time.Millisecond)
		return
	}
	m.watched.RLock()
	defer m.watched.RUnlock()
	group.Kill()
	m.node.awaitTicks(ticksAtRisk)
}

// work runs each tenant's workloads until the context ends, and returns how many lives that was.
func (m *mix) work(ctx context.Context) (lives int) {
	var loops sync.WaitGroup
	var counting sync.Mutex
	repeat := func(seed uint64, longest time.Duration, begin func(n int) *lab.Cgroup, after func(*lab.Cgroup)) {
		loops.Go(func() {
			random := rand.New(rand.NewPCG(seed, 0)) //nolint:gosec // seeded on purpose
			for n := 0; ctx.Err() == nil; n++ {
				group := begin(n)
				time.Sleep(time.Duration(random.Int64N(int64(longest))))
				m.end(group)
				after(group)
				counting.Lock()
				lives++
				counting.Unlock()
			}
		})
	}
	for i, tenant := range []string{"short", "short", "mixed"} {
		repeat(uint64(i), 2*interval, func(n int) *lab.Cgroup { return m.start(tenant, fmt.Sprint("job", i, "-", n)) }, (*lab.Cgroup).Remove)
	}
	repeat(3, 5*interval, func(int) *lab.Cgroup { return m.start("restarting", "remade") }, (*lab.Cgroup).Remove)
	refilled := m.start("restarting", "refilled")
	repeat(4, 5*interval, func(int) *lab.Cgroup { refilled.Start(lab.Work{Burn: true}); return refilled }, func(*lab.Cgroup) {})
	long := []*lab.Cgroup{m.start("long", "server"), m.start("mixed", "server")}
	loops.Wait()
	for _, group := range long {
		group.Freeze()
	}
	return lives + len(long)
}

func TestReportAgreesWithTheKernelThroughKills(t *testing.T) {
	lab.AnyKernel(t)
	lab.NeedPrivateHost(t)
	s := embeddedServer(t)
	n, log := s.publisherFor(newNodeAt(t, "/", "real", interval)), s.newReader(logConsumer)
	m := &mix{node: n, tenants: map[string]*lab.Cgroup{}}
	for _, tenant := range []string{"long", "short", "restarting", "mixed"} {
		m.tenants[tenant] = lab.NewCgroup(t, "/usagebus/"+tenant, lab.Limits{})
	}
	beforeFirstTick := machineBusyUS()
	n.start()
	log.start()
	n.awaitDelivery()
	afterFirstTick := machineBusyUS()

	ctx, calm := context.WithCancel(t.Context())
	var working sync.WaitGroup
	working.Go(func() { t.Log(m.work(ctx), "workloads") })
	for _, target := range []*daemon{log.daemon, s.brokers[0], n.daemon} {
		time.Sleep(*killsApart)
		if target == n.daemon {
			m.watched.Lock()
		}
		(&fault{kind: killed, target: target, lasts: time.Second}).run()
		if target == n.daemon {
			n.awaitTicks(1)
			m.watched.Unlock()
		}
	}
	time.Sleep(*killsApart)
	calm()
	working.Wait()
	beforeLastTick := machineBusyUS()
	n.awaitDelivery()
	n.stop()
	afterLastTick := machineBusyUS()
	stream := s.read(n)[n]
	log.awaitLastTick(n)
	log.stop()

	reported := log.bill().CPU
	sum := float64(reported[schema.Unattributed].Microseconds())
	for tenant, group := range m.tenants {
		got, want := float64(reported[tenant].Microseconds()), group.Stat().OrZero(schema.CPUUsageUS)
		sum += got
		t.Logf("%s: %.0f µs in the report and %.0f in the kernel: %+.4f%%", tenant, got, want, 100*(got-want)/want)
		if !(math.Abs(got-want) < want/1000) {
			t.Errorf("%s is out by 0.1%% or more", tenant)
		}
	}
	t.Logf("tenants and %s: %.0f µs, and the node's counter rose by %.0f", schema.Unattributed, sum, stream.nodeUsedUS)
	if math.Abs(sum-stream.nodeUsedUS) > sum/1e5 || sum < beforeLastTick-afterFirstTick || sum > afterLastTick-beforeFirstTick {
		t.Errorf("the books do not balance; /proc/stat rose by %.0f to %.0f µs", beforeLastTick-afterFirstTick, afterLastTick-beforeFirstTick)
	}
}

func machineBusyUS() float64 {
	cpu := must.Get(must.Get(procfs.NewDefaultFS()).Stat()).CPUTotal
	return 1e6 * (cpu.User + cpu.Nice + cpu.System + cpu.IRQ + cpu.SoftIRQ)
}
