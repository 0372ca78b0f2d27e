package chaos

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"syscall"
	"time"
)

type faultKind string

// These leave the program running.
const (
	paused   faultKind = "pause"
	reset    faultKind = "reset"
	silenced faultKind = "silence"
	fullDisk faultKind = "full disk"
)

// These end the program, and start it again.
const (
	killed            faultKind = "kill"
	stopped           faultKind = "clean stop"
	movedFolder       faultKind = "moved folder"
	lostFolder        faultKind = "lost folder"
	lostCheckpoint    faultKind = "lost checkpoint"
	damagedCheckpoint faultKind = "damaged checkpoint"
	renamed           faultKind = "rename"
	swapped           faultKind = "swap"
	// overrun keeps the log away until the stream has dropped what it has not read.
	overrun faultKind = "overrun"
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
	kind   faultKind
	target *daemon
	// gently has an accident follow a clean stop, and not a kill.
	gently bool
	// after is the time since the fault before it began.
	after, lasts time.Duration

	began, ended time.Time
}

func (f *fault) String() string {
	kind := string(f.kind)
	if f.gently {
		kind += " after a clean stop"
	}
	return fmt.Sprintf("%s %s of %s for %v", f.began.Format(time.StampMilli), kind, f.target.name, f.lasts.Round(time.Millisecond))
}

// kinds returns the faults that a daemon can have.
func (d *daemon) kinds() []faultKind {
	kinds := []faultKind{killed, paused}
	if d.links != nil {
		kinds = append(kinds, reset, silenced)
	}
	if d.folder != nil {
		kinds = append(kinds, stopped, movedFolder)
	}
	if d.folder != nil && d.folder.volume != nil {
		kinds = append(kinds, fullDisk)
	}
	return append(kinds, slices.Sorted(maps.Keys(d.accidents))...)
}

// plan deals out faults from shuffled decks of every kind on every target, so that each comes as often.
func plan(random *rand.Rand, count int, targets []*daemon) (faults []*fault) {
	for len(faults) < count {
		var deck []*fault
		for _, target := range targets {
			for _, kind := range target.kinds() {
				isAccident := kind == movedFolder || target.accidents[kind] != nil
				deck = append(deck, &fault{kind: kind, target: target, gently: isAccident && random.IntN(3) == 0})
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
	case paused:
		d.signal(syscall.SIGSTOP)
		f.stayAway(func() { d.signal(syscall.SIGCONT) })
	case reset:
		for _, link := range d.links {
			link.reset()
			defer link.admit()
		}
		time.Sleep(f.lasts)
	case silenced:
		for _, link := range d.links {
			link.flowing.Lock()
			defer link.flowing.Unlock()
		}
		time.Sleep(f.lasts)
	case fullDisk:
		f.fillDisk()
	default:
		f.restart()
	}
}

func (f *fault) fillDisk() {
	d := f.target
	d.folder.volume.Fill()
	time.Sleep(f.lasts)
	d.folder.volume.Free()
	if d.node != nil {
		// What waited in memory gets to the disk, so that the next kill costs no more than any other.
		d.node.awaitTicks(ticksAtRisk)
	}
}

func (f *fault) restart() {
	d := f.target
	if f.kind == stopped || f.gently {
		d.stop()
	} else {
		d.kill()
	}
	if f.kind == movedFolder {
		d.folder.move()
	} else if accident := d.accidents[f.kind]; accident != nil {
		accident()
	}
	f.stayAway(d.start)
}

// stayAway lets the fault last, and then brings its target back.
func (f *fault) stayAway(bringBack func()) {
	if n := f.target.node; n != nil {
		n.goUnwatched(span{f.began, time.Now().Add(f.lasts)}, bringBack)
		return
	}
	time.Sleep(f.lasts)
	bringBack()
}
