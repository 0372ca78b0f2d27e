package outbox

import "time"

// spillSoon has the fresh ticks written on another goroutine.
func (o *Outbox) spillSoon() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.fresh) > 0 {
		o.spillAt = time.Now()
		o.spill.Reset(0)
	}
}

// spillUnlessBusy leaves the ticks to a spill that is under way, and looks again in case it has just missed them.
func (o *Outbox) spillUnlessBusy() {
	if o.spillMu.TryLock() {
		defer o.spillMu.Unlock()
		o.spillFresh()
		signal(o.idle)
	} else if o.oldestFresh() != nil {
		o.spill.Reset(minRetryDelay)
	}
}

// spillFresh moves the fresh ticks to the store. The caller must hold spillMu.
func (o *Outbox) spillFresh() {
	o.storeMu.Lock()
	o.store.retrySaves()
	o.storeMu.Unlock()
	for t := o.nextToWrite(); t != nil; t = o.nextToWrite() {
		e := o.store.write(t)
		o.storeMu.Lock()
		confirmed := o.oldestFresh() != t
		if !confirmed {
			o.store.insert(len(o.store.entries), e)
			o.dropFresh(false) // it may be on its way to the broker
			o.store.thin()
		}
		o.storeMu.Unlock()
		if confirmed {
			o.store.discard(&e)
		}
	}
}

func (o *Outbox) nextToWrite() *tick {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.writing = nil
	if len(o.fresh) > 0 {
		o.writing = o.fresh[0]
	}
	return o.writing
}
