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
	// A length, unlike a date, is as far from any one moment as from another.
	one := time.Unix(0, 0).UTC()
	other := one.Add(time.Second)
	before, err := Parse(string(text), one)
	if beforeOther, _ := Parse(string(text), other); err != nil || one.Sub(before) != other.Sub(beforeOther) || text[0] == '-' {
		return fmt.Errorf("%.40q is not a length of time: write it like 30s, 5m, 1h30m or 7d", text)
	}
	*d = Duration(one.Sub(before))
	return nil
}
