package notify

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/google/renameio/v2"
	"golang.org/x/time/rate"

	"github.com/usagebus/usagebus/consumer"
)

const (
	ledgerVersion = 1
	// restPerByte keeps the writing of a large ledger to a megabyte a second.
	restPerByte = time.Microsecond
	// A few changes are saved at once, and a steady flow twice a second.
	promptSaves, savesPerSecond = 16, 2
)

func (s *sender) load() error {
	s.ledger.Open = map[string]notice{}
	if s.path == "" {
		return nil
	}
	data, err := os.ReadFile(s.path)
	if err == nil {
		err = consumer.UnmarshalState(data, ledgerVersion, &s.ledger)
	}
	if err == nil && !s.ledger.isWhole() {
		err = errors.New("an alert is missing from it")
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("cannot restore %s (remove it to start afresh): %w", s.path, err)
	}
	return nil
}

func (l *ledger) isWhole() bool {
	for _, open := range l.Open {
		if open.Alert == nil {
			return false
		}
	}
	return l.Open != nil && !slices.ContainsFunc(l.Queue, func(q queued) bool { return q.Alert == nil })
}

// keepSaving writes the ledger beside the sending, so that a slow or full disk delays no alert.
func (s *sender) keepSaving() {
	warnings, saves := rate.Sometimes{Interval: time.Minute}, rate.NewLimiter(savesPerSecond, promptSaves)
	for {
		select {
		case <-s.stopping:
			return
		case <-s.unsaved:
		}
		rest := time.Second
		if err := s.save(); err != nil {
			warnings.Do(func() { s.log.Warn("cannot save the output's queue; trying again", "error", err) })
		} else {
			rest = time.Duration(s.savedBytes) * restPerByte
		}
		s.pause(max(rest, saves.Reserve().Delay()))
	}
}

func (s *sender) save() error {
	var snapshot *ledger
	s.change(func(l *ledger) {
		if l.dirty && s.path != "" {
			snapshot = &ledger{Open: maps.Clone(l.Open), Queue: slices.Clone(l.Queue), Saved: time.Now()}
		}
		l.dirty = false
	})
	if snapshot == nil {
		return nil
	}
	data, err := consumer.MarshalState(ledgerVersion, snapshot)
	if s.savedBytes = len(data); err == nil {
		err = renameio.WriteFile(s.path, data, 0o600, renameio.WithTempDir(filepath.Dir(s.path)))
	}
	if err != nil {
		s.change(func(l *ledger) { l.dirty = true })
	}
	return err
}
