package expression

import (
	"testing"

	"github.com/usagebus/usagebus/internal/platform/stored"
	"github.com/usagebus/usagebus/internal/platform/stored/storedtest"
)

// The state of alerts holds windows as raw msgpack, so a change here needs an upgrade of that format.
func TestTheShapesOfSavedWindows(t *testing.T) {
	storedtest.CheckShape(t, "windows", stored.Format[struct {
		Extreme   savedWindow[savedExtreme]
		Sum       savedWindow[savedSum]
		Deviation savedWindow[savedDeviation]
		Sketch    savedWindow[savedSketch]
	}]{})
}
