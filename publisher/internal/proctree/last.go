package proctree

// PrepareLast implements [snapshot.Keeper].
func (c *Collector) PrepareLast() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range c.byAge {
		// A process's memory and I/O are read again when its stat file differs, and none says 0 threads.
		p.threads = 0
	}
}
