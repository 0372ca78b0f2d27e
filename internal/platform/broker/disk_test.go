package broker

import "testing"

func TestCeilingLeavesRoomAndGivesUpNothingForOthers(t *testing.T) {
	const mib = 1 << 20
	c := noCeiling
	for _, step := range []struct {
		what               string
		stored, free, want int64
	}{
		{"a small volume", 2, 30, 16},
		{"the stream outgrows it", 20, 12, 16},
		{"other files fill it", 16, 0, 16},
		{"the stream grows on", 17, 1, 16},
		{"the volume is enlarged", 16, 984, 744},
		{"other files fill that", 100, 0, 100},
	} {
		c = c.next(step.stored*mib, step.free*mib)
		if int64(c) != step.want*mib {
			t.Errorf("%s: the ceiling is %d MiB, want %d", step.what, c/mib, step.want)
		}
	}
}
