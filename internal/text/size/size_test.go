package size

import "testing"

func TestParse(t *testing.T) {
	for text, want := range map[string]Bytes{
		"1.5 GiB": 3 << 29, "1536Mi": 3 << 29, "1536m": 3 << 29, " 1.5\u00a0gib\r": 3 << 29, "1610612736": 3 << 29,
		"2GB": 2e9, "1 kB": 1000, ".5K": 512, "7 bytes": 7, "0": 0,
	} {
		if got, err := Parse(text); got != want || err != nil {
			t.Errorf("Parse(%q) = %d, %v; want %d", text, got, err, want)
		}
	}
	for _, text := range []string{"", "-1G", "1,5 GiB", "1.5", "G", "1 GiBs", "NaN", "8PiB", "1 2"} {
		if got, err := Parse(text); err == nil {
			t.Errorf("Parse(%q) = %d, want an error", text, got)
		}
	}
}
