package manual

import (
	"path/filepath"
	"testing"

	"github.com/usagebus/usagebus/internal/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

func checkout() string { return must(filepath.Abs("../../..")) }

func TestTheCommandsRun(t *testing.T) { RunCommands(t, checkout()) }
