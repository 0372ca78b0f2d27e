package schema

import (
	"encoding/json"
	"math"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// checkJSONRoundTrip writes and reads values. With reuse, each is read over the one before it.
func checkJSONRoundTrip[T Message | Alert | Status](t *testing.T, values *rapid.Generator[T], reuse bool) {
	var got T
	for seed := range 300 {
		if !reuse {
			got = *new(T)
		}
		want := values.Example(seed)
		text, err := json.Marshal(want)
		if err == nil {
			err = json.Unmarshal(text, &got)
		}
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("seed %d: %v\n got %+v\nfrom %s", seed, err, got, text)
		}
	}
}

func TestAMessageReadsBackItsJSON(t *testing.T) { checkJSONRoundTrip(t, messages, true) }

func TestAnAlertReadsBackItsJSON(t *testing.T) {
	texts := rapid.MapOf(rapid.String(), rapid.String())
	checkJSONRoundTrip(t, rapid.Custom(func(t *rapid.T) Alert {
		return Alert{
			Type: TypeAlert, Alert: rapid.String().Draw(t, "alert"), State: Firing, Fingerprint: rapid.String().Draw(t, "fingerprint"),
			TimeUS: rapid.Int64().Draw(t, "time"), FiredUS: rapid.Int64().Draw(t, "fired"),
			Labels: texts.Draw(t, "labels"), Annotations: texts.Draw(t, "annotations"),
			Values: rapid.MapOf(rapid.String(), rapid.Float64Range(-1e30, 1e30)).Draw(t, "values"),
		}
	}), false)
}

func TestAStatusReadsBackItsJSON(t *testing.T) {
	checkJSONRoundTrip(t, rapid.Make[Status]().Filter(func(s Status) bool { return len(s.Machines) > 0 }), false)
	if text, _ := json.Marshal(fullStatus()); !strings.Contains(string(text), `"lag_us":42`) {
		t.Errorf("%s lacks the wire's names", text)
	}
}

func TestAnAlertsUnknownValueIsNotReadAsZero(t *testing.T) {
	text, err := json.Marshal(Alert{Values: map[string]float64{"slope": math.NaN()}})
	var got Alert
	if err == nil {
		err = json.Unmarshal(text, &got)
	}
	if err != nil || !math.IsNaN(got.Values["slope"]) {
		t.Errorf("%v: %+v from %s", err, got, text)
	}
}

func TestJSONFromOthers(t *testing.T) {
	var m Message
	err := json.Unmarshal([]byte(`{"future": {"a": [1]}, "pids": null, "mem_usage_bytes": 1e3, "labels": null}`), &m)
	if text := string(m.AppendJSON(nil)); err != nil || text != `{"mem_usage_bytes":1000}` {
		t.Errorf("%v: %s", err, text)
	}
	before := m
	for text, want := range map[string]string{
		`[]`: "not a JSON object", `{"pids":-1}`: "between", `{"pids":1.5}`: "not an integer", `{"pids":"1"}`: "pids",
		`{"seq":1,"name":7}`: "name", `{"labels":[]}`: "labels", `{"labels":{"team":1}}`: "team",
	} {
		err := json.Unmarshal([]byte(text), &m)
		if err == nil || !strings.Contains(err.Error(), want) || !reflect.DeepEqual(m, before) {
			t.Errorf("%s: got %v and %+v, want %q and no change", text, err, m, want)
		}
	}
}
