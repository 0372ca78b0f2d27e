package outbox

// HangDisk makes each write of a tick say so on hung, and wait until release is closed.
func (o *Outbox) HangDisk(hung chan<- struct{}, release <-chan struct{}) {
	write := o.store.writeFile
	o.store.writeFile = func(path string, data []byte) error {
		select {
		case hung <- struct{}{}:
		case <-release:
		}
		<-release
		return write(path, data)
	}
}

// FailDisk makes each write of a tick fail. Empty files can still be made, as on a full disk.
func (o *Outbox) FailDisk(err error) {
	o.store.writeFile = func(string, []byte) error { return err }
}

// HasSpilled reports whether every tick has reached the store.
func (o *Outbox) HasSpilled() bool { return o.oldestFresh() == nil }
