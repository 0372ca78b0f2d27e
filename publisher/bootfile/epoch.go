package bootfile

import (
	"os"
	"path/filepath"
)

// inheritedName is an empty file that marks a folder as the first release's, until a publisher has started in it.
const inheritedName = "inherited"

// Inherit notes that the first release has run in a folder. It wrote no file that would have
// been empty, so a file that is missing there was not lost.
func Inherit(dir string) {
	_ = os.WriteFile(filepath.Join(dir, inheritedName), nil, 0o600) // without the mark, the series begin anew
}
