package pipe

import (
	"bytes"
	"context"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/usagebus/usagebus/consumer"
)

// Takes reports whether the path of an --out flag is for [Open]: standard output, which is
// written "" or "-", or a named pipe or a device. Files are for [consumer.Env.Outputs].
func Takes(path string) bool {
	if isStandard(path) {
		return true
	}
	info, err := os.Stat(path)
	return err == nil && info.Mode()&(fs.ModeNamedPipe|fs.ModeDevice) != 0
}

func isStandard(path string) bool { return path == "" || path == "-" }

// Open returns a writer to a path that [Takes] is true for, and attaches it to the program.
// The header, if any, comes before the first line. Lines wait by their format, so a run in another gets none of them.
//
// A replay has nobody else to serve, so there the writer waits for the reader, until ctx ends.
func Open(ctx context.Context, env *consumer.Env, path, format, header string) (io.Writer, error) {
	name, open := "standard output", func() (io.Writer, error) { return os.Stdout, nil }
	if !isStandard(path) {
		// Opening a named pipe waits for a reader, too.
		name, open = path, func() (io.Writer, error) { return os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0) }
	}
	to := &destination{open: open, header: []byte(header)}
	if env.Replay {
		return interruptible{ctx, to}, nil
	}
	p, err := newPipe(name, filepath.Join(env.Dir, "unwritten-"+format), to)
	if err != nil {
		return nil, err
	}
	env.Monitor.Check(p.trouble)
	env.Monitor.Gauge("pipe_waiting_bytes", "Lines that wait for the output's reader.", func() float64 { return float64(p.counts().waitingBytes) })
	env.Monitor.Counter("pipe_dropped_lines_total", "Lines that had no room to wait.", func() float64 { return float64(p.counts().dropped) })
	env.Attach(p)
	return p, nil
}

// destination is opened at its first write, which the header precedes.
type destination struct {
	open   func() (io.Writer, error)
	header []byte // what is left of it
	out    io.Writer
}

func (d *destination) Write(lines []byte) (int, error) {
	if d.out == nil {
		out, err := d.open()
		if err != nil {
			return 0, err
		}
		d.out = out
	}
	if len(d.header) > 0 {
		written, err := d.out.Write(d.header)
		d.header = d.header[written:]
		if err != nil {
			return 0, err
		}
	}
	return d.out.Write(lines)
}

// interruptible leaves a write behind when its context ends, since nothing interrupts the system call.
type interruptible struct {
	ctx context.Context
	out io.Writer
}

func (w interruptible) Write(lines []byte) (int, error) {
	if err := w.ctx.Err(); err != nil {
		return 0, err
	}
	done, kept := make(chan error, 1), bytes.Clone(lines)
	go func() {
		_, err := w.out.Write(kept)
		done <- err
	}()
	select {
	case err := <-done:
		return len(lines), err
	case <-w.ctx.Done():
		return 0, w.ctx.Err()
	}
}
