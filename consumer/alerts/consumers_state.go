package alerts

import (
	"slices"
	"time"

	"github.com/usagebus/usagebus/consumer/alerts/internal/expression"
	"github.com/usagebus/usagebus/schema"
)

// Save returns the state.
func (c *Consumers) Save() ([]byte, error) {
	var to saver
	saved := savedConsumers{Windows: c.rules.Scopes[expression.Consumer].Windows.Names(), Retired: c.retired}
	for _, w := range c.watched {
		saved.Consumers = append(saved.Consumers, savedConsumer{
			Host: w.status.Host, Name: w.status.Name, Machines: w.status.Machines,
			StartedUS: w.status.StartedUS, IntervalUS: w.status.IntervalUS, LostMessages: w.status.LostMessages - w.lost,
			Heard: w.heard, Running: w.presence == running, Silent: w.presence == silent, Subject: to.subject(&w.subject),
		})
	}
	if err := to.memories.Err(); err != nil {
		return nil, err
	}
	return consumersFormat.Marshal(&saved)
}

// Restore gives a new watcher what Save returned, which may be from other rules. After an error it is as it was.
// Nothing was seen while the program was away, so a rule's wait starts again, and so does each consumer's silence.
func (c *Consumers) Restore(data []byte, now time.Time) error {
	saved, err := consumersFormat.Unmarshal(data)
	if err != nil {
		return err
	}
	from := newRestorer(c.rules, saved.Retired)
	from.windows[expression.Consumer] = saved.Windows
	all := map[consumerKey]*watched{}
	for _, s := range saved.Consumers {
		w := &watched{subject: *from.subject(expression.Consumer, &s.Subject), heard: s.Heard, status: schema.Status{
			Host: s.Host, Name: s.Name, Machines: s.Machines, StartedUS: s.StartedUS, IntervalUS: s.IntervalUS, LostMessages: s.LostMessages,
		}}
		switch {
		case s.Running:
			w.presence, w.heard = running, now // the state is not saved at each status
		case s.Silent:
			w.presence = silent
		}
		w.Alerts = slices.DeleteFunc(w.Alerts, func(a *alert) bool { return a.Firing == nil })
		for _, a := range w.Alerts {
			a.Known = now
		}
		all[keyOf(&w.status)] = w
	}
	if from.err != nil {
		return from.err
	}
	c.watched, c.retired = all, from.retiredInOrder()
	c.Interrupted(now)
	return nil
}

// Use changes the rules. Alerts and windows that the new ones have too go on.
func (c *Consumers) Use(loaded *Rules) error {
	set := loaded.set()
	var to saver
	from := newRestorer(set, c.retired)
	from.windows[expression.Consumer] = c.rules.Scopes[expression.Consumer].Windows.Names()
	for _, w := range c.watched {
		saved := to.subject(&w.subject)
		w.subject = *from.subject(expression.Consumer, &saved)
	}
	c.rules, c.retired = set, from.retiredInOrder()
	return from.err
}
