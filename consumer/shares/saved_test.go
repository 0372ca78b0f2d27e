package shares

import (
	"testing"

	"github.com/usagebus/usagebus/internal/platform/stored/storedtest"
)

func TestTheShapeOfTheSavedState(t *testing.T) { storedtest.CheckShape(t, "shares", stateFormat) }
