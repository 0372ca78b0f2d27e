package cgroup

import (
	"bytes"
	"math"
	"slices"
	"testing"

	"github.com/usagebus/usagebus/publisher/internal/blockdev"
	"github.com/usagebus/usagebus/schema"
)

// FuzzParsers gives any text to the parser of every cgroup file.
func FuzzParsers(f *testing.F) {
	for _, seed := range []string{
		"", "\n", "max\n", "-1\n", "9223372036854771712\n", "18446744073709551616\n", "max 100000\n", "50000 0\n", "0-3,8\n",
		"usage_usec 12\nuser_usec 7\nsystem_usec 5\nnr_periods", "anon 4096\nfile -5\ninactive_file 1e9\n", "total_rss 9007199254740993\n",
		"some avg10=0.00 avg60=0.00 avg300=0.00 total=15\nfull avg10=0.00 total=\n",
		"8:0 Read 512\n8:0 Write\nTotal 512\n", "8:16 8:0 rbytes=1 wbytes=2 rios=3 wios=4\n253:0 rbytes=18446744073709551615\n", "rbytes=1\n../..:0 wios=1\n",
	} {
		f.Add([]byte(seed))
	}
	root := f.TempDir()
	f.Fuzz(func(t *testing.T, text []byte) {
		original, used := bytes.Clone(text), diskCounter{devices: blockdev.New(root)}
		for _, source := range sources {
			var got, again reading
			err := source.parse(text, &got, &diskCounter{devices: used.devices})
			if errAgain := source.parse(text, &again, &used); got != again || (err == nil) != (errAgain == nil) {
				t.Errorf("%s: the result depends on what was parsed before", source.name)
			}
			for s := range ingredients {
				if value, known := got.get(s); known && (value < 0 || math.IsNaN(value) || math.IsInf(value, 0)) {
					t.Errorf("%s: slot %d is %v", source.name, s, value)
				}
			}
			source.clear(&got)
			if got.values != (schema.Values{}) || slices.Contains(got.known[:], true) {
				t.Errorf("%s sets a slot that it does not declare, and so would never be cleared", source.name)
			}
		}
		if !bytes.Equal(text, original) {
			t.Error("a parser changed its text")
		}
	})
}

func FuzzNetDev(f *testing.F) {
	for _, seed := range []string{"", "eth0:", "  eth0: 1 2 0 3 0 0 0 0 4 5 0 6 0 0 0 0", "a:b:18446744073709551615 1 1 1 1 1 1 1 1 1 1 1", "eth0: 1 2 x", ":"} {
		f.Add(seed)
	}
	const header = "Inter-|   Receive |  Transmit\n face |bytes packets|bytes packets\n"
	f.Fuzz(func(t *testing.T, lines string) {
		want, err := parseNetDev([]byte(header + lines + "\n"))
		got, errWith := parseNetDev([]byte(header + "    lo: 9 9 9 9 9 9 9 9 9 9 9 9 9 9 9 9\n" + lines + "\n"))
		if err == nil && (errWith != nil || got != want) {
			t.Errorf("loopback changes %v to %v, %v", want, got, errWith)
		}
	})
}
