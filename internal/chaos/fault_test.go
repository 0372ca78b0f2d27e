package chaos

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"syscall"
	"time"
)

type faultKind string

const (
	killed   faultKind = "kill"
	paused   faultKind = "pause"
	reset    faultKind = "reset"
	silenced faultKind = "silence"
)

const (
	// After so many faults all must recover, or a cluster would spend the whole run without a leader.
	stormSize   = 10
	faultsEvery = 500 * time.Millisecond // on average
	briefFault  = 1500 * time.Millisecond
	// One fault in longFaultEvery outlasts a connection's pings, and a cluster's election.
	longFault      = 7 * time.Second
	longFaultEvery = 20
)

type fault struct {
	kind         faultKind
	target       *daemon
	after, lasts time.Duration

	began, ended time.Time
}

func (f *fault) String() string {
	return fmt.Sprintf("%s %s of %s for %v", f.began.Format(time.StampMilli), f.kind, f.target.name, f.lasts.Round(time.Millisecond))
}

// plan deals out faults from shuffled decks of every kind on every target, so that each comes as often.
func plan(random *rand.Rand, count int, targets []*daemon) (faults []*fault) {
	for len(faults) < count {
		var deck []*fault
		for _, target := range targets {
			deck = append(deck, &fault{kind: killed, target: target}, &fault{kind: paused, target: target})
			if target.links != nil {
				deck = append(deck, &fault{kind: reset, target: target}, &fault{kind: silenced, target: target})
			}
		}
		random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
		faults = append(faults, deck...)
	}
	for i, f := range faults {
		f.after, f.lasts = time.Duration(random.Int64N(int64(2*faultsEvery))), time.Duration(random.Int64N(int64(briefFault)))
		if (i+1)%longFaultEvery == 0 {
			f.lasts = longFault
		}
	}
	return faults[:count]
}

// inflict returns when all is well again. Faults overlap, unless they have the same target.
func inflict(faults []*fault) {
	var open sync.WaitGroup
	for _, f := range faults {
		time.Sleep(f.after)
		open.Go(f.run)
	}
	open.Wait()
}

func (f *fault) run() {
	d := f.target
	d.busy.Lock()
	defer d.busy.Unlock()
	f.began = time.Now()
	defer func() { f.ended = time.Now() }()
	switch f.kind {
	case killed:
		d.kill()
		defer d.start()
	case paused:
		d.signal(syscall.SIGSTOP)
		defer d.signal(syscall.SIGCONT)
	case reset:
		for _, link := range d.links {
			link.reset()
			defer link.admit()
		}
	case silenced:
		for _, link := range d.links {
			link.flowing.Lock()
			defer link.flowing.Unlock()
		}
	}
	time.Sleep(f.lasts)
}
