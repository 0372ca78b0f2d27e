package notify

import (
	"slices"
	"time"
)

// Save writes the changes of the consumers' alerts to the file, and returns what that has been told of them.
//
// After a crash the file is compared with the lines that the stream makes again, and is cut at the first that differs.
// The stream cannot make these lines, so they are written only here, where the checkpoint that follows takes them in.
func (n *Notifier) Save() ([]byte, error) {
	if err := n.writeWatched(); err != nil {
		return nil, err
	}
	w := n.watch
	w.mu.Lock()
	defer w.mu.Unlock()
	return ledgerFormat.Marshal(w.file.snapshot(time.Time{}))
}

// Restore takes what Save returned.
func (n *Notifier) Restore(data []byte) error {
	if len(data) == 0 {
		return nil
	}
	w := n.watch
	w.mu.Lock()
	defer w.mu.Unlock()
	w.isReconciled = false
	return w.file.restore(data)
}

// writeWatched must be followed by a checkpoint.
func (n *Notifier) writeWatched() error {
	if !n.live && n.lines.isRemaking() {
		return nil
	}
	w := n.watch
	w.mu.Lock()
	changes := w.file.Queue
	w.file.Queue = nil
	w.mu.Unlock()
	for _, change := range changes {
		if err := n.lines.write(change.Alert); err != nil {
			return err
		}
	}
	return nil
}

// owesFile reports whether a change of an alert waits to be written.
func (w *watch) owesFile(fingerprint string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.ContainsFunc(w.file.Queue, func(q queued) bool { return q.Alert.Fingerprint == fingerprint })
}
