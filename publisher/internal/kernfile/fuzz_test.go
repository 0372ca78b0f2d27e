package kernfile_test

import (
	"bytes"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/usagebus/usagebus/publisher/internal/kernfile"
)

func FuzzUint(f *testing.F) {
	for _, seed := range []string{"", "0", "007", "-1", "+1", "max", "1_0", "18446744073709551615", "18446744073709551616", "99999999999999999999", "/", ":"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, word string) {
		want, err := strconv.ParseUint(word, 10, 64)
		if got, ok := kernfile.Uint([]byte(word)); ok != (err == nil) || ok && got != want {
			t.Errorf("got %d, %v; strconv gives %d, %v", got, ok, want, err)
		}
	})
}

func FuzzAfter(f *testing.F) {
	for _, seed := range []string{"", "file", "file 1", "file_mapped 2\nfile\t3\n", "active_file 4\n", "file \n5", "filefile 6\nfile  7 8\r\n", "\nfile \xff\x00"} {
		f.Add([]byte(seed))
	}
	reference := regexp.MustCompile(`(?m)^file[ \t][\x00-\t\v- ]*([^\x00- ]*)`)
	f.Fuzz(func(t *testing.T, text []byte) {
		want := reference.FindSubmatch(text)
		if got, found := kernfile.After(text, "file"); found != (want != nil) || found && !bytes.Equal(got, want[1]) {
			t.Errorf("got %q, %v; want %q", got, found, want)
		}
	})
}

func FuzzCountCPUs(f *testing.F) {
	for _, seed := range []string{"", "0", "0-1,4\n", "3-1", "0-", "-", "0,,1", "0,", "0-1048575", "0-18446744073709551615", "1-2-3"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		count, ok := kernfile.CountCPUs([]byte(text))
		if ok != (count > 0) || count > uint64(len(text))<<20 {
			t.Fatalf("got %d, %v", count, ok)
		}
		if word, _ := kernfile.Word([]byte(text)); ok {
			list := strings.TrimSuffix(string(word), ",")
			if twice, _ := kernfile.CountCPUs([]byte(list + "," + list)); twice != 2*count {
				t.Errorf("%d members, and %d in the list twice over", count, twice)
			}
		}
	})
}
