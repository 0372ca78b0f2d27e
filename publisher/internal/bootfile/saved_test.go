package bootfile

import (
	"testing"

	"github.com/usagebus/usagebus/internal/platform/stored"
	"github.com/usagebus/usagebus/internal/platform/stored/storedtest"
)

// The header has no version of its own, so a change to it raises that of every kind.
func TestShape(t *testing.T) {
	storedtest.CheckShape(t, "file", stored.Format[savedFile]{Upgrades: []stored.Step{stored.Extended}})
}
