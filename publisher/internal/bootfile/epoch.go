package bootfile

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// inheritedName is an empty file that marks a folder as the first release's, until a tick has been taken in it.
const inheritedName = "inherited"

var (
	errPartial  = errors.New("one of the files is missing, or is not from the same time as the others")
	errReadOnly = errors.New("the folder cannot be written, so the files may be out of date")
)

// Epoch is a span of runs, within one boot, in which each knew what those before it had published.
type Epoch struct {
	// ID goes into every incarnation, so no series outlasts its epoch. In the first release it was the boot's id.
	ID string
	// PastIsUnknown says that the epoch has just begun, and that an earlier one may have published the same workloads.
	PastIsUnknown bool

	dir string
}

// AnyKind is a [Kind] of any entry.
type AnyKind interface {
	inspect(dir string) (savedHeader, error)
}

// Inherit notes that the first release has run in a folder. It wrote no file that would have
// been empty, so a file that is missing there was not lost.
func Inherit(dir string) {
	_ = os.WriteFile(filepath.Join(dir, inheritedName), nil, 0o600) // without the mark, a new epoch begins
}

// Resume returns the epoch of the files in a folder if they can all be trusted, and otherwise a new one.
func Resume(dir, bootID string, kinds ...AnyKind) Epoch {
	if dir == "" {
		return Epoch{ID: bootID}
	}
	fresh := bootID + "/" + rand.Text()
	id, err := findEpoch(dir, bootID, kinds)
	switch {
	case err != nil:
		if !errors.Is(err, fs.ErrNotExist) {
			slog.Warn("every series begins anew, so usage since the last tick is left out rather than counted twice", "folder", dir, "reason", err)
		}
		return Epoch{ID: fresh, PastIsUnknown: true, dir: dir}
	case id == bootID || strings.HasPrefix(id, bootID+"/"):
		return Epoch{ID: id, dir: dir}
	default: // the machine has booted since
		return Epoch{ID: fresh, dir: dir}
	}
}

// findEpoch returns the epoch that the files agree on. Its error is [fs.ErrNotExist] if there are none.
func findEpoch(dir, bootID string, kinds []AnyKind) (string, error) {
	var headers []savedHeader
	for _, kind := range kinds {
		header, err := kind.inspect(dir)
		if err == nil {
			headers = append(headers, header)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
	}
	_, markErr := os.Stat(filepath.Join(dir, inheritedName))
	switch {
	case len(headers) == 0 && markErr != nil:
		return "", fs.ErrNotExist
	case unix.Access(dir, unix.W_OK) != nil:
		return "", errReadOnly
	case !slices.ContainsFunc(headers, func(h savedHeader) bool { return h.Seal != nil }):
		return bootID, nil
	case len(headers) < len(kinds) || slices.ContainsFunc(headers, func(h savedHeader) bool { return h.Epoch != headers[0].Epoch }):
		return "", errPartial
	}
	return headers[0].Epoch, nil
}

// Begun notes that the run's first tick has been taken. From then on, a file that is missing was lost.
func (e Epoch) Begun() {
	if e.dir != "" {
		_ = os.Remove(filepath.Join(e.dir, inheritedName))
	}
}
