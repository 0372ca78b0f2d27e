package when

import (
	"fmt"
	"strings"
	"time"
)

// Duration is a length of time that may be written with days and weeks, such as 400d or 1h30m.
type Duration time.Duration

// UnmarshalText implements [encoding.TextUnmarshaler].
func (d *Duration) UnmarshalText(text []byte) error {
	if strings.TrimSpace(string(text)) == "0" {
		*d = 0
		return nil
	}
	// Parse also takes dates. Only a length moves along when "now" moves.
	now := time.Unix(0, 0).UTC()
	before, err := Parse(string(text), now)
	secondLater, _ := Parse(string(text), now.Add(time.Second))
	if err != nil || secondLater.Sub(before) != time.Second || text[0] == '-' {
		return fmt.Errorf("%.40q is not a length of time: write it like 30s, 5m, 1h30m or 7d", text)
	}
	*d = Duration(now.Sub(before))
	return nil
}
