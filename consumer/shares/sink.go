package shares

import (
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/time/rate"

	"github.com/usagebus/usagebus/schema"
)

// Printer is a sink that formats each report and writes it in one call.
type Printer struct {
	out    io.Writer
	format Format
	begun  bool // the output has its header
	idle   bool // the last report had no nodes
	buffer []byte
}

// NewPrinter returns a sink that writes to out.
func NewPrinter(out io.Writer, format Format) *Printer { return &Printer{out: out, format: format} }

func (p *Printer) Write(r *Report) error {
	text := p.buffer[:0]
	switch p.format {
	case Table:
		if r.Nodes > 0 || !p.idle {
			text = appendTable(text, r)
		}
	case JSONL:
		text = appendJSONL(text, r)
	case CSV:
		if !p.begun {
			text = append(text, csvHeader...)
		}
		text = appendCSV(text, r)
	default:
		text = appendMesos(text, r)
	}
	p.buffer, p.begun, p.idle = text, true, r.Nodes == 0
	if len(text) == 0 {
		return nil
	}
	if _, err := p.out.Write(text); err != nil {
		return fmt.Errorf("cannot write the shares: %w", err)
	}
	return nil
}

// File is a sink that appends to a file, and opens it again on SIGHUP.
type File struct {
	path string
	stop func()

	mu      sync.Mutex
	file    *os.File
	printer Printer
}

// OpenFile opens a file for appending, and makes it if need be.
func OpenFile(path string, format Format) (*File, error) {
	f := &File{path: path, printer: Printer{format: format}}
	if err := f.open(); err != nil {
		return nil, err
	}
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	f.stop = func() { signal.Stop(hangups); close(hangups) }
	go func() {
		for range hangups {
			if err := f.open(); err != nil {
				slog.Warn("still writing to the old shares file", "error", err)
			}
		}
	}()
	return f, nil
}

func (f *File) open() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	file, err := os.OpenFile(f.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return fmt.Errorf("cannot open the shares file: %w", err)
	}
	old := f.file
	info, err := file.Stat()
	f.file, f.printer.out, f.printer.begun = file, file, err == nil && info.Size() > 0
	if old != nil {
		_ = old.Close() // each write has reported its own error
	}
	return nil
}

func (f *File) Write(r *Report) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.printer.Write(r)
}

// Close closes the file. Call it once.
func (f *File) Close() error {
	f.stop()
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.file.Close()
}

// Publisher is a sink that sends each row on its tenant's subject.
type Publisher struct {
	conn             *nats.Conn
	encoder          schema.Encoder
	message          schema.Message
	subject, payload []byte
	warnings         rate.Sometimes
}

// NewPublisher returns a sink that publishes on conn.
func NewPublisher(conn *nats.Conn) *Publisher {
	return &Publisher{conn: conn, warnings: rate.Sometimes{Interval: time.Minute}}
}

// Write never fails: shares on NATS are a live view, and the next tick replaces them.
func (p *Publisher) Write(r *Report) error {
	for i := range r.Rows {
		r.message(&r.Rows[i], &p.message)
		p.subject = p.message.AppendSubject(p.subject[:0])
		p.payload = p.encoder.Append(p.payload[:0], &p.message)
		if err := p.conn.Publish(string(p.subject), p.payload); err != nil {
			p.warnings.Do(func() { slog.Warn("cannot publish a share", "error", err) })
		}
	}
	return nil
}
