package outbox

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/usagebus/usagebus/internal/platform/stored/storedtest"
)

func TestConfirmersShape(t *testing.T) { storedtest.CheckShape(t, "confirmers", confirmersFormat) }

func TestConfirmersHoldForTheSameServersAlone(t *testing.T) {
	path := filepath.Join(t.TempDir(), "outbox", confirmersFile)
	if err := saveConfirmers(path, savedConfirmers{Servers: "leaf:4222", Domains: []string{"hub"}}); err != nil {
		t.Fatal(err)
	}
	if got := loadConfirmers(path, "leaf:4222"); !slices.Equal(got, []string{"hub"}) {
		t.Errorf("for the same server: %q", got)
	}
	if got := loadConfirmers(path, "other:4222"); got != nil {
		t.Errorf("for another server: %q", got)
	}
}
