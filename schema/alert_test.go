package schema

import (
	"encoding/json"
	"math"
	"reflect"
	"strings"
	"testing"

	"github.com/vmihailenco/msgpack/v5"
)

func sampleAlert() *Alert {
	return &Alert{
		Type: TypeAlert, Alert: "Full", State: Resolved, Fingerprint: "0123456789abcdef", TimeUS: 1_800_000_009_000_000, FiredUS: 1_800_000_000_000_000,
		Labels:      map[string]string{"node": "a", "name": "x\x1b\u202e\"é"},
		Annotations: map[string]string{"summary": strings.Repeat("long ", 400)},
		Values:      map[string]float64{"ratio": 0.95, "slope": -3},
	}
}

func TestAnAlertIsTheSameInEachCodec(t *testing.T) {
	want := sampleAlert()
	ours, err := UnmarshalAlert(MarshalAlert(want))
	var generic, fromJSON Alert
	if err != nil || msgpack.Unmarshal(MarshalAlert(want), &generic) != nil || json.Unmarshal(want.AppendJSON(nil), &fromJSON) != nil {
		t.Fatalf("cannot decode: %v", err)
	}
	for _, got := range []*Alert{ours, &generic, &fromJSON} {
		if !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v", got)
		}
	}
	want.Values["ratio"] = math.Inf(1)
	if line := want.AppendJSON(nil); !json.Valid(line) || strings.ContainsAny(string(line), "\x1b\u202e") {
		t.Errorf("unsafe JSON: %q", line)
	}
}

func TestBadAlertsAreRefused(t *testing.T) {
	pending := sampleAlert()
	pending.State = "pending"
	whole := string(MarshalAlert(sampleAlert()))
	for payload, want := range map[string]string{
		"\x81\xa6labels\xdf\xff\xff\xff\xff":           "declared",
		"\x81\xa6labels\x81\xa1k\xdb\xff\xff\xff\xff":  "declared",
		"\x81\xa6labels\x81\xa1k\xa1\xff":              "UTF-8",
		"\x81\xa1x" + strings.Repeat("\x91", 1000):     "nested",
		"\x81\xa7time_us\xff":                          "between",
		string(MarshalAlert(pending)):                  "pending",
		string(MarshalAlert(&Alert{State: Firing})):    "fingerprint",
		string(Marshal(&Message{Type: TypeContainer})): "container",
		whole + "x": "follow",
		whole + strings.Repeat("x", MaxPayloadBytes): "limit",
	} {
		if _, err := UnmarshalAlert([]byte(payload)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.30q: got %v, want %q", payload, err, want)
		}
	}
}

func FuzzUnmarshalAlert(f *testing.F) {
	alert := sampleAlert()
	alert.Annotations = nil
	whole := MarshalAlert(alert)
	for cut := range len(whole) + 1 {
		f.Add(whole[:cut])
	}
	f.Fuzz(func(t *testing.T, payload []byte) {
		if alert, err := UnmarshalAlert(payload); err == nil && !json.Valid(alert.AppendJSON(nil)) {
			t.Errorf("no JSON for %+v", alert)
		}
	})
}
