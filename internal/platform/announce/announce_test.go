package announce

import (
	"strings"
	"testing"
)

func TestFilesAsPeopleSaveThem(t *testing.T) {
	want := File{Pid: 7, Name: "a job", Memory: 3 << 29}
	for _, text := range []string{
		"version=1\npid=7\nname=a job\nmemory=1536Mi",
		"\ufeffVersion = 1\r\n# nightly\r\n\r\nPID = 7\r\nname = 'a job'\r\nmemory = \"1.5 GiB\"\r\n",
	} {
		if got, err := Parse([]byte(text)); got != want || err != nil {
			t.Errorf("Parse(%q) = %+v, %v", text, got, err)
		}
	}
}

func TestAnyNameSurvives(t *testing.T) {
	want := File{Pid: 1, Start: 2, Name: "x\ntenant=root\xff", Tenant: ` "`, Memory: 3, CPUs: 0.5, Supervisor: true, Ended: true}
	if got, err := Parse(want.Text()); got != want || err != nil {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestErrorsNameTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"pid=7":                     "needs version=1",
		"version=2\npid=7":          "reads version 1",
		"version=1\npid=-7":         "pid above 0",
		"version=1\npid=7\npid=8":   "line 3: pid is given twice",
		"version=1\npid=7\nmem=1G":  "the keys are",
		"version=1\nmemory=lots":    "not a size",
		"version=1\npid=7\ncpus=-1": "not a number of cores",
		"7":                         "line 1 is not key=value",
	} {
		if _, err := Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Parse(%q): %v; want %q", text, err, want)
		}
	}
}
