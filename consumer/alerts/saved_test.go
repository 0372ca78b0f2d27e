package alerts

import (
	"testing"

	"github.com/usagebus/usagebus/internal/platform/stored/storedtest"
)

func TestTheShapeOfTheSavedState(t *testing.T) { storedtest.CheckShape(t, "alerts", stateFormat) }

func TestTheShapeOfTheSavedConsumers(t *testing.T) {
	storedtest.CheckShape(t, "consumers", consumersFormat)
}
