package runner

import "time"

// maxJitter is how far back a timestamp can be before it means that the broker's clock was set back.
const maxJitter = 10 * time.Second

// brokerClock follows the broker's time by its timestamps. It uses only differences, so neither machine's clock need be right.
type brokerClock struct {
	// now is the broker's time when ours was local.
	now, local time.Time
	// The last message was stamped sent, arrived at heard by our clock, and was then lag old.
	sent, heard time.Time
	lag         time.Duration
	hasHeard    bool
	// isWaiting says that the broker had nothing more to read when it was last asked.
	isWaiting bool
}

func newBrokerClock(now, local time.Time) brokerClock {
	now = now.Round(0)
	return brokerClock{now: now, local: local, sent: now, heard: local}
}

// hear takes a message's timestamp and its arrival, and returns how old it is.
func (c *brokerClock) hear(sent, local time.Time) time.Duration {
	step := sent.Sub(c.sent)
	wasSetBack := c.hasHeard && step <= -maxJitter
	if c.isWaiting && local.Sub(c.local) < pauseFrom {
		c.lag = 0
	} else if !wasSetBack {
		c.lag = max(0, c.lag+local.Sub(c.heard)-step)
	}
	c.sent, c.heard = sent, local
	c.isWaiting, c.hasHeard = false, true
	return c.lag
}
