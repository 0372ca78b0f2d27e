package stored_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/usagebus/usagebus/internal/platform/stored"
)

type (
	inSeconds      struct{ Seconds int }
	inMilliseconds struct{ Milliseconds int }
	withName       struct {
		Milliseconds int
		Name         string
	}
)

var (
	toMilliseconds = stored.Upgrade(func(old inSeconds) (inMilliseconds, error) { return inMilliseconds{1000 * old.Seconds}, nil })

	first  = stored.Format[inSeconds]{}
	second = stored.Format[inMilliseconds]{Upgrades: []stored.Step{toMilliseconds}}
	third  = stored.Format[withName]{Upgrades: []stored.Step{toMilliseconds, stored.Extended}}
)

func marshal[State any](t *testing.T, format stored.Format[State], state State) []byte {
	t.Helper()
	data, err := format.Marshal(&state)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestEachVersionGoesThroughTheStepsAfterIt(t *testing.T) {
	for version, data := range map[int][]byte{
		1: marshal(t, first, inSeconds{2}),
		2: marshal(t, second, inMilliseconds{2000}),
		3: marshal(t, third, withName{Milliseconds: 2000}),
	} {
		if got, err := third.Unmarshal(data); err != nil || got != (withName{Milliseconds: 2000}) {
			t.Errorf("version %d gives %+v, %v", version, got, err)
		}
	}
}

func TestALaterVersionIsToldFromDamage(t *testing.T) {
	data := marshal(t, third, withName{})
	if _, err := second.Unmarshal(data); !errors.Is(err, stored.ErrNewer) || !strings.Contains(err.Error(), "version 3") {
		t.Errorf("a later version gives %v", err)
	}
	for _, damaged := range [][]byte{nil, data[:len(data)-1], {0x80}} {
		if _, err := third.Unmarshal(damaged); err == nil || errors.Is(err, stored.ErrNewer) {
			t.Errorf("%q gives %v", damaged, err)
		}
	}
}
