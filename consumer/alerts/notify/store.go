package notify

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/google/renameio/v2"
	"golang.org/x/time/rate"

	"github.com/usagebus/usagebus/internal/platform/stored"
)

const (
	// damagedSuffix is added to the name of a file that is set aside.
	damagedSuffix = ".damaged"
	// restPerByte keeps the writing of a large ledger to a megabyte a second.
	restPerByte = time.Microsecond
	// A few changes are saved at once, and a steady flow twice a second.
	promptSaves, savesPerSecond = 16, 2
)

func (s *sender) load() error {
	s.ledger = newLedger()
	if s.path == "" {
		return nil
	}
	return loadFile(s.path, s.log, s.ledger.restore)
}

// loadFile gives a file's content to restore, if there is a file. One that is damaged is set aside,
// since no alert may depend on it. The only error is that a later release wrote it.
func loadFile(path string, log *slog.Logger, restore func([]byte) error) error {
	data, err := os.ReadFile(path)
	if err == nil {
		err = restore(data)
	}
	switch {
	case err == nil || errors.Is(err, fs.ErrNotExist):
		return nil
	case errors.Is(err, stored.ErrNewer):
		return fmt.Errorf("cannot restore %s: %w", path, err)
	}
	aside := path + damagedSuffix
	err = errors.Join(err, os.Rename(path, aside))
	log.Warn("a file of alerts is damaged and is set aside; what is firing will be told again", "file", aside, "error", err)
	return nil
}

func saveFile(path string, data []byte) error {
	return renameio.WriteFile(path, data, 0o600, renameio.WithTempDir(filepath.Dir(path)))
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
	var snapshot *savedLedger
	s.change(func(l *ledger) {
		if l.dirty && s.path != "" {
			snapshot = l.snapshot(time.Now())
		}
		l.dirty = false
	})
	if snapshot == nil {
		return nil
	}
	data, err := ledgerFormat.Marshal(snapshot)
	s.savedBytes = len(data)
	if err == nil {
		err = saveFile(s.path, data)
	}
	if err != nil {
		s.change(func(l *ledger) { l.dirty = true })
	}
	return err
}
