package when_test

import (
	"testing"
	"time"

	"github.com/usagebus/usagebus/internal/text/when"
)

func TestDuration(t *testing.T) {
	const refused = -1
	for text, want := range map[string]time.Duration{
		"0": 0, "30s": 30 * time.Second, "1h30m": 90 * time.Minute, "400d": 400 * 24 * time.Hour, "1w": 7 * 24 * time.Hour,
		"": refused, "5": refused, "-5m": refused, "2027-01": refused, "yesterday": refused, "3M": refused,
	} {
		var got when.Duration
		if got.UnmarshalText([]byte(text)) != nil {
			got = refused
		}
		if time.Duration(got) != want {
			t.Errorf("%q is %v, want %v", text, time.Duration(got), want)
		}
	}
}
