package schema

import (
	"encoding/json"
	"math"
	"reflect"
	"strings"
	"testing"
	"unicode"

	"github.com/vmihailenco/msgpack/v5"
	"pgregory.net/rapid"
)

// messages draws from the table, so a new field is covered when it is added.
var messages = rapid.Custom(func(t *rapid.T) Message {
	name, number := rapid.StringN(1, 20, MaxNameBytes), rapid.Int64Range(1, integerBound-1)
	var m Message
	for _, d := range Definitions() {
		switch {
		case rapid.Bool().Draw(t, "absent"):
		case d.Kind == Text:
			*d.text(&m) = name.Draw(t, d.Name)
		case d.Kind == Integer:
			*d.integer(&m) = number.Draw(t, d.Name)
		case d.Kind == Flag && d.In != InEvent:
			*d.flag(&m) = true
		case d.Kind == Flag:
			m.Event, m.Final = EventExit, rapid.Bool().Draw(t, d.Name)
		case d.Kind == TextMap:
			for _, key := range rapid.SliceOfNDistinct(name, 1, 3, rapid.ID).Draw(t, d.Name) {
				m.Labels = append(m.Labels, Label{key, rapid.StringN(0, 5, 20).Draw(t, key)})
			}
		case d.Kind == Real:
			m.Values.Set(d.field, rapid.Float64Range(0, 1e15).Draw(t, d.Name))
		default:
			m.Values.Set(d.field, float64(number.Draw(t, d.Name)-1))
		}
	}
	return m
})

func sample() *Message {
	m := &Message{Type: TypeContainer, Stamp: Stamp{Node: "n", Run: "run", TimeUS: 1.8e15, UptimeUS: 1e9}, Seq: 1,
		Workload: Workload{ID: "3f2a9c1b7d4e", Name: "web", Tenant: "shop", Labels: Labels{{"team", "blue"}}}}
	for field := range Fields(InContainer) {
		m.Values.Set(field, float64(field)*1e6)
	}
	return m
}

// with returns a valid payload that has one more key, whose value is given as raw bytes.
func with(key, value string) []byte {
	payload := Marshal(sample())
	payload[2]++
	return append(append(payload, encodeKey(key)...), value...)
}

func TestRoundTripThroughReusedCodecs(t *testing.T) {
	var (
		encoder       Encoder
		decoder       Decoder
		got           Message
		copied, shown Message
	)
	for seed := range 500 {
		want := messages.Example(seed)
		payload := encoder.Append([]byte("before"), &want)[len("before"):]
		if err := decoder.fields(payload, &got); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("seed %d: %v\n got %+v\nwant %+v", seed, err, got, want)
		}
		if !reflect.DeepEqual(copied, shown) {
			t.Fatalf("seed %d changed a copy of the message before it", seed)
		}
		copied, shown = got, want
	}
}

func TestMsgpackAndJSONHoldTheSameForOtherLibraries(t *testing.T) {
	for seed := range 300 {
		m := messages.Example(seed)
		text := m.AppendJSON(nil)
		if strings.ContainsFunc(string(text), func(r rune) bool { return !unicode.IsGraphic(r) }) {
			t.Fatalf("seed %d: control characters in %q", seed, text)
		}
		var wire, got, want map[string]any
		if err := msgpack.Unmarshal(Marshal(&m), &wire); err != nil {
			t.Fatal(err)
		}
		viaMsgpack, _ := json.Marshal(wire)
		_ = json.Unmarshal(viaMsgpack, &want)
		if err := json.Unmarshal(text, &got); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("seed %d: %v\n got %v\nwant %v", seed, err, got, want)
		}
	}
}

func TestStoredInsideOtherValues(t *testing.T) {
	type state struct {
		Last   Message
		Values Values
	}
	want := state{*sample(), sample().Values}
	stored, err := msgpack.Marshal(want)
	var got state
	if err != nil || msgpack.Unmarshal(stored, &got) != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("%v: %+v", err, got)
	}
}

func TestTakesWhatOtherEncodersSend(t *testing.T) {
	for _, value := range []string{"\xc0", "\x92\x01\x81\xa1k\xc3", "\xc4\x02ab", "\xd6\xff\x00\x00\x00\x01"} {
		if got, err := Unmarshal(with("future", value)); err != nil || !reflect.DeepEqual(got, sample()) {
			t.Errorf("an unknown key with %q: %v", value, err)
		}
	}
	float, _ := msgpack.Marshal(float64(1 << 40))
	if got, err := Unmarshal(with("pids", string(float))); err != nil || got.Values.OrZero(Pids) != 1<<40 {
		t.Errorf("a whole float: %v", err)
	}
}

var badPayloads = map[string][]byte{
	"empty":            nil,
	"nil":              {0xc0},
	"JSON":             []byte(`{"type":"node"}`),
	"no type":          {0x80},
	"no node":          Marshal(&Message{Type: TypeNode}),
	"huge map":         []byte("\xdf\xff\xff\xff\xff"),
	"huge string":      with("future", "\xdb\xff\xff\xff\xff"),
	"huge array":       with("future", "\xdd\xff\xff\xff\xff"),
	"huge extension":   with("future", "\xc9\xff\xff\xff\xff\x01"),
	"huge labels":      with("labels", "\xdf\xff\xff\xff\xff"),
	"many labels":      with("labels", "\xde\x00\x41"+strings.Repeat("\xa1k\xa1v", MaxLabels+1)),
	"nested":           with("future", strings.Repeat("\x91", 60_000)+"\x00"),
	"too large":        with("future", "\xdb\x00\x01\x00\x00"+strings.Repeat("x", MaxPayloadBytes)),
	"long name":        with("name", "\xda\x04\x01"+strings.Repeat("x", MaxPathBytes+1)),
	"not UTF-8":        with("name", "\xa1\xff"),
	"number for text":  with("name", "\x01"),
	"text for number":  with("pids", "\xa11"),
	"negative":         with("pids", "\xff"),
	"2^53":             with("pids", "\xcf\x00\x20\x00\x00\x00\x00\x00\x00"),
	"2^64-1":           with("pids", "\xcf\xff\xff\xff\xff\xff\xff\xff\xff"),
	"fraction":         with("pids", "\xca\x3f\xc0\x00\x00"),
	"NaN":              with("cpu_cores", "\xca\x7f\xc0\x00\x00"),
	"infinity":         with("cpu_cores", "\xca\x7f\x80\x00\x00"),
	"bytes afterwards": append(Marshal(sample()), 0),
}

func TestBadPayloadsAreRefused(t *testing.T) {
	var decoder Decoder
	var m Message
	for name, payload := range badPayloads {
		if decoder.Decode(payload, &m) == nil {
			t.Errorf("%s was accepted", name)
		}
	}
	whole := Marshal(sample())
	for length := range whole {
		if decoder.Decode(whole[:length], &m) == nil {
			t.Errorf("the first %d bytes were accepted", length)
		}
	}
	if err := decoder.Decode(whole, &m); err != nil || !reflect.DeepEqual(&m, sample()) {
		t.Errorf("a good payload after the bad ones: %v", err)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(Marshal(sample()))
	for _, payload := range badPayloads {
		f.Add(payload[:min(len(payload), 2048)])
	}
	f.Fuzz(func(t *testing.T, payload []byte) {
		m, err := Unmarshal(payload)
		if err != nil {
			return
		}
		again, err := Unmarshal(Marshal(m))
		if text := m.AppendJSON(nil); err != nil || !json.Valid(text) || string(again.AppendJSON(nil)) != string(text) {
			t.Errorf("%v: %s", err, text)
		}
	})
}

func TestSteadyStateAllocatesNothing(t *testing.T) {
	var encoder Encoder
	var decoder Decoder
	var payload, subject []byte
	m, into := sample(), new(Message)
	allocations := testing.AllocsPerRun(100, func() {
		payload, subject = encoder.Append(payload[:0], m), m.AppendSubject(subject[:0])
		if err := decoder.Decode(payload, into); err != nil {
			t.Fatal(err)
		}
	})
	if allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func TestValuesKeepOnlyWhatTheWireCarries(t *testing.T) {
	for _, c := range []struct {
		field    Field
		in, want float64
		present  bool
	}{
		{Pids, 0, 0, true},
		{Pids, -1, 0, false},
		{CPUCores, math.NaN(), 0, false},
		{MemLimitBytes, 1 << 63, 0, false},
		{NetRxBytes, integerBound + 8, 8, true},
		{NetRxBytes, math.Inf(1), 0, false},
	} {
		var v Values
		v.Set(c.field, 7)
		v.Set(c.field, c.in)
		if got, present := v.Get(c.field); got != c.want || present != c.present {
			t.Errorf("%v = %v: got %v, %v", c.field, c.in, got, present)
		}
	}
}

func BenchmarkEncode(b *testing.B) {
	var encoder Encoder
	var payload []byte
	for m := sample(); b.Loop(); {
		payload = encoder.Append(payload[:0], m)
	}
}

func BenchmarkDecode(b *testing.B) {
	var decoder Decoder
	for payload, m := Marshal(sample()), new(Message); b.Loop(); {
		_ = decoder.Decode(payload, m)
	}
}
