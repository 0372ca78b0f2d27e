package usagelog_test

import (
	"bytes"
	"encoding/json"
	"testing"
	"time"

	. "github.com/usagebus/usagebus/consumer/consumertest"
	"github.com/usagebus/usagebus/consumer/usagelog"
	"github.com/usagebus/usagebus/schema"
)

func TestRecordsKeepWhatTheTableOfFieldsSays(t *testing.T) {
	l, n := newLog(t, time.Minute), NewNode("n", 4, 1000)
	l.start()
	for second := 1; second <= 4; second++ {
		web := Container("web", 0, 0)
		for field := range schema.Fields(schema.InContainer) {
			web.Values.Set(field, float64(100*second))
		}
		l.deliver(n.Tick(seconds(second), web))
		if second == 3 {
			l.checkpoint()
			l.start()
		}
	}
	l.finish()
	for _, kind := range []usagelog.Kind{usagelog.Window, usagelog.Hour, usagelog.Day} {
		line, _, _ := bytes.Cut(l.text(kind), []byte("\n"))
		var got map[string]any
		if err := json.Unmarshal(line, &got); err != nil {
			t.Fatal(err)
		}
		for field := range schema.Fields(schema.InContainer) {
			key, want := field.String(), any(nil)
			switch field.Definition().OverTime {
			case schema.OverTimeRise:
				want = 300.0
			case schema.OverTimeLast, schema.OverTimeMax:
				want = 400.0
			case schema.OverTimeLevel:
				if got[key+"_avg"] == nil {
					t.Errorf("the %s record has no average of %s", kind, key)
				}
			}
			if got[key] != want {
				t.Errorf("the %s record has %v for %s, want %v", kind, got[key], key, want)
			}
		}
	}
}
