package chaos

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/usagebus/usagebus/internal/test/lab"
)

// ticksAtRisk is how many ticks' samples a kill -9 may cost.
const ticksAtRisk = 2

// node is a publisher, and the truth about what happened on its machine.
type node struct {
	*daemon
	root, health string
	interval     time.Duration
	firstName    string
	// names are those that its host has had, the present one last.
	names []string

	// mutex guards the made-up machine, and what is known of its workloads.
	mutex   sync.Mutex
	machine *lab.FakeNode
	random  *rand.Rand
	running []*container // the lasting ones
	all     []*container
	// promised has the events that the publisher noticed, and outlived by a tick.
	promised []promise

	unwatched atomic.Bool
	// absences are when no publisher was reading the machine.
	absences spans
	// forgotten lasts from the first tick that may have gone with a lost folder to the first one after it.
	forgotten spans
	// delivered is a time before which the broker has everything.
	delivered time.Time
	// endedRuns has the ticks that each run had taken when it was killed or stopped.
	endedRuns []endedRun
}

type endedRun struct {
	at    time.Time
	ticks int
}

// newNodeAt returns a node that has no daemon yet.
func newNodeAt(t testing.TB, root, name string, interval time.Duration) *node {
	return &node{root: root, health: lab.LastingAddress(t), interval: interval, firstName: name, names: []string{name}}
}

// newFakeNode returns a node on a made-up machine, with some lasting containers and no daemon yet.
func newFakeNode(t testing.TB, name string, containers int, interval time.Duration, seed uint64) *node {
	machine := lab.NewFakeNode(t, "boot-of-"+name)
	n := newNodeAt(t, machine.Root, name, interval)
	n.machine = machine
	n.random = rand.New(rand.NewPCG(seed, 0)) //nolint:gosec // seeded on purpose
	for range containers {
		n.addLasting()
	}
	return n
}

// publisherFor gives a node a publisher of its own, not yet started.
func (s *site) publisherFor(n *node) *node {
	n.daemon = s.client(n.firstName, "usagebus-publisher", n.health, func(string) []string { return n.flags() })
	n.node = n
	n.accidents = map[faultKind]func(){renamed: n.rename, lostFolder: n.loseFolder}
	return n
}

func (s *site) newNode(name string, containers int, interval time.Duration, seed uint64) *node {
	return s.publisherFor(newFakeNode(s.t, name, containers, interval, seed))
}

func (n *node) hostName() string { return n.names[len(n.names)-1] }

func (n *node) flags() []string {
	return []string{"--node", n.hostName(), "--rootfs", n.root, "--interval", n.interval.String()}
}

func (n *node) rename() { n.names = append(n.names, fmt.Sprint(n.name, "-", len(n.names))) }

func (n *node) loseFolder() {
	n.folder.lose()
	n.forgotten = append(n.forgotten, span{from: n.delivered})
}

func (n *node) noteEnd() { n.endedRuns = append(n.endedRuns, endedRun{time.Now(), n.ticks()}) }

// goUnwatched lets the machine go on with no publisher until the absence is over.
func (n *node) goUnwatched(absence span, bringBack func()) {
	n.unwatched.Store(true)
	time.Sleep(time.Until(absence.to))
	// A made-up machine cannot change all its counters at once. So it stands still
	// for the publisher's first tick, which may come at any moment.
	n.mutex.Lock()
	defer n.mutex.Unlock()
	bringBack()
	n.awaitTicks(0)
	n.unwatched.Store(false)
	n.absences = append(n.absences, span{absence.from, time.Now()})
	if last := len(n.forgotten) - 1; last >= 0 && n.forgotten[last].to.IsZero() {
		n.forgotten[last].to = time.Now()
	}
}

func (n *node) metric(name string) float64 { return lab.Metric(n.health, name) }

func (n *node) ticks() int { return int(n.metric("publisher_ticks_total")) }

func (n *node) awaitTicks(count int) {
	n.t.Helper()
	lab.AwaitTicks(n.t, n.health, count)
}

// awaitDelivery returns once the broker has confirmed the tree as it is now.
func (n *node) awaitDelivery() {
	n.t.Helper()
	n.delivered = time.Now()
	n.awaitTicks(1)
	lab.Poll(n.t, n.name+" to drain its outbox", func() bool {
		return n.metric("outbox_ticks_confirmed_total") > 0 && n.metric("outbox_ticks") == 0
	})
	confirmed := n.metric("outbox_ticks_confirmed_total")
	lab.Poll(n.t, n.name+" to be live", func() bool { return n.metric("outbox_ticks_confirmed_total") > confirmed+ticksAtRisk })
}
