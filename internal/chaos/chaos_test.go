package chaos

import (
	"context"
	"flag"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"
)

const interval = 200 * time.Millisecond

var (
	seed       = flag.Uint64("seed", 1, "seed of the faults")
	faultCount = flag.Int("faults", stormSize, "faults on each kind of broker")
)

func TestChaos(t *testing.T) {
	skipIfShort(t)
	// The runs mostly wait, so they go at once however few the cores.
	var runs sync.WaitGroup
	for name, start := range map[string]func(testing.TB) *site{"embedded": embeddedServer, "debian": debianServer, "cluster": cluster} {
		runs.Go(func() { t.Run(name, func(t *testing.T) { runChaos(t, start(t)) }) })
	}
	runs.Wait()
}

func runChaos(t *testing.T, s *site) {
	random := rand.New(rand.NewPCG(*seed, uint64(crc32.ChecksumIEEE([]byte(t.Name()))))) //nolint:gosec // seeded on purpose
	targets := slices.Clone(s.brokers)
	var readers []*reader
	for _, kind := range consumers {
		r := s.newReader(kind)
		r.start()
		readers, targets = append(readers, r), append(targets, r.daemon)
	}
	// Then they see the whole stream, as a replay does.
	s.awaitSubscribers(len(readers))
	var nodes []*node
	for i := range 2 {
		n := s.newNode(fmt.Sprint("node", i), 8, interval, random.Uint64())
		n.start()
		nodes, targets = append(nodes, n), append(targets, n.daemon)
	}
	awaitHealth(nodes, readers)

	ctx, calm := context.WithCancel(t.Context())
	var churning sync.WaitGroup
	for _, n := range nodes {
		churning.Go(func() { n.churn(ctx) })
	}
	faults := plan(random, *faultCount, targets)
	defer func() {
		if t.Failed() {
			t.Logf("seed %d: %q", *seed, faults)
		}
	}()

	var slowest time.Duration
	for storm := range slices.Chunk(faults, stormSize) {
		inflict(storm)
		over := time.Now()
		awaitHealth(nodes, readers)
		slowest = max(slowest, time.Since(over))
	}
	t.Logf("%d faults; all had caught up at most %v after each storm", len(faults), slowest.Round(100*time.Millisecond))
	calm()
	churning.Wait()
	ended := time.Now()
	awaitHealth(nodes, readers)
	for _, r := range readers {
		r.stop()
	}
	for _, n := range nodes {
		n.stop()
	}

	records := s.read()
	for _, n := range nodes {
		r := records[n.name]
		mostLost := n.audit(r)
		t.Logf("%s: %d containers, %d promised events, %d ticks sent again; %d kills cost at most %d ticks each",
			n.name, len(n.all), len(n.promised), r.repeats, len(n.ticksAtKill), mostLost)
	}
	if len(nodes[0].promised)+len(nodes[1].promised) == 0 {
		t.Error("no event was put to the test")
	}
	for _, r := range readers {
		r.kind.compare(t, r.path, r.replay(), &outcome{nodes, ended, r.settling(faults)})
	}
}

// awaitHealth returns once the nodes have delivered everything, and each consumer has read it.
func awaitHealth(nodes []*node, readers []*reader) {
	for _, n := range nodes {
		n.awaitDelivery()
	}
	delivered := time.Now()
	for _, r := range readers {
		r.awaitOutput(delivered)
	}
}
