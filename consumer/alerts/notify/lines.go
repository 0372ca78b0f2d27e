package notify

import (
	"encoding/json"
	"fmt"
	"io"
	"time"

	"github.com/usagebus/usagebus/consumer/output"
	"github.com/usagebus/usagebus/schema"
)

// lines writes each change as JSON. A nil one writes nothing.
type lines struct {
	out    io.Writer
	file   *output.File // nil unless out is one
	buffer []byte
	// kept is each alert's last line, of those that a crash left in the file and the machine forgot.
	kept map[string]*schema.Alert
}

// WriteLines makes the notifier write every change as a line of JSON.
func (n *Notifier) WriteLines(out io.Writer) { n.lines = &lines{out: out} }

// WriteFile is [Notifier.WriteLines] for a file that stays in step with the checkpoint.
func (n *Notifier) WriteFile(outputs *output.Set, path string) error {
	file, err := outputs.Open(path, "")
	if err != nil {
		return fmt.Errorf("cannot open the alerts file: %w", err)
	}
	n.lines = &lines{out: file, file: file, kept: map[string]*schema.Alert{}}
	file.Kept = func(line []byte) {
		if alert := new(schema.Alert); json.Unmarshal(line, alert) == nil && alert.Type == schema.TypeAlert {
			n.lines.kept[alert.Fingerprint] = alert
		}
	}
	return nil
}

func (l *lines) isRemaking() bool { return l != nil && l.file != nil && l.file.IsRemaking() }

func (l *lines) write(alert *schema.Alert) error {
	if l == nil {
		return nil
	}
	kept := l.kept[alert.Fingerprint]
	if delete(l.kept, alert.Fingerprint); kept != nil && kept.State == alert.State {
		return nil
	}
	l.buffer = append(alert.AppendJSON(l.buffer[:0]), '\n')
	if _, err := l.out.Write(l.buffer); err != nil {
		return fmt.Errorf("cannot write the alerts: %w", err)
	}
	return nil
}

// closeKept resolves what the file alone says is firing, but for the alerts that are owed a line in any case.
func (l *lines) closeKept(firing map[string]*schema.Alert, isOwed func(fingerprint string) bool, now time.Time) error {
	if l == nil {
		return nil
	}
	for _, kept := range inOrder(l.kept) {
		var err error
		if current := firing[kept.Fingerprint]; current != nil {
			err = l.write(current)
		} else if !isOwed(kept.Fingerprint) {
			err = l.write(ended(kept, now))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
