package consumer

import (
	"slices"
	"time"

	"github.com/usagebus/usagebus/consumer/output"
)

// follower is a group of machines that shares a runner's subscription and history, and has a checkpoint of its own.
//
// Another program may move the runner's checkpoint on, or that may be lost, so the two can be at different places.
// A follower that is ahead waits until the runner has read up to it. One that is behind goes on from the runner's
// place, as after any gap. A nil follower does nothing.
type follower struct {
	machines []Machine
	outputs  *output.Set
	// position is how far it had read at the start, and is not kept up once it has joined.
	position position
	joined   bool
}

// machines returns all that the runner feeds or will.
func (r *Runner) machines() []Machine {
	if r.follower == nil {
		return r.Feed.own
	}
	return slices.Concat(r.Feed.own, r.follower.machines)
}

// restore also reads the checkpoint of a runner that had these machines as its own.
func (f *follower) restore() error {
	if f == nil {
		return nil
	}
	if len(f.outputs.State()) == 0 {
		f.position = position{Time: time.Now().Round(0).Add(-lookBack)}
		state, err := f.state(f.position)
		f.outputs.Begin(state)
		return err
	}
	saved, err := checkpointFormat.Unmarshal(f.outputs.State())
	if err != nil {
		return err
	}
	feed, err := feedFormat.Unmarshal(saved.Feed)
	if err != nil {
		return err
	}
	f.position = position(saved.Position)
	return restoreMachines(f.machines, feed.Machines)
}

// isBefore reports whether the follower waits, and has not read up to a position.
func (f *follower) isBefore(p position) bool { return f != nil && !f.joined && p.isAfter(f.position) }

// join has the feed call the follower's machines from now on.
func (f *follower) join(feed *Feed) {
	if f != nil && !f.joined {
		f.joined = true
		feed.machines = append(feed.machines, f.machines...)
	}
}

// skipTo notes that the runner starts at a position. If that passes the follower, the lines since its checkpoint stay.
func (f *follower) skipTo(p position, feed *Feed) error {
	if !f.isBefore(p) {
		return nil
	}
	feed.Interrupted()
	return f.outputs.Keep()
}

func (f *follower) state(p position) ([]byte, error) {
	machines, err := saveMachines(f.machines)
	if err != nil {
		return nil, err
	}
	feed, err := feedFormat.Marshal(&savedFeed{Machines: machines})
	if err != nil {
		return nil, err
	}
	return checkpointFormat.Marshal(&savedCheckpoint{Position: savedPosition(p), Feed: feed, Follows: true})
}

func (f *follower) save(p position, final bool) error {
	if f == nil {
		return nil
	}
	if !f.joined {
		p = f.position
	}
	state, err := f.state(p)
	if err != nil {
		return err
	}
	return f.outputs.Commit(state, final)
}

// finish does for machines that never joined what the feed does for its own.
func (f *follower) finish(clock Clock) error {
	if f == nil || f.joined {
		return nil
	}
	return finish(f.machines, clock)
}

func (f *follower) close() {
	if f != nil {
		f.outputs.Close()
	}
}
