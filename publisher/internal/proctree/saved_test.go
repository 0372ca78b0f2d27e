package proctree

import (
	"testing"

	"github.com/usagebus/usagebus/internal/platform/stored/storedtest"
)

func TestShape(t *testing.T) {
	storedtest.CheckShape(t, "trees", TreesFile.Format)
}
