package schema

import (
	"reflect"
	"slices"
	"strings"
	"testing"
)

func fullStatus() *Status {
	return &Status{
		Type: TypeStatus, Host: "hub.example", Name: "usagebus-log", Machines: []string{"log"},
		StartedUS: 1_800_000_000e6, IntervalUS: 5e6, LagUS: 42, LostMessages: 7, Trouble: "the disk is full", Stopping: true,
	}
}

func TestAStatusSurvivesTheWire(t *testing.T) {
	want := fullStatus()
	got, err := UnmarshalStatus(MarshalStatus(want))
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
	if subject := want.Subject(); subject != "usage.v1.consumer.hub%2Eexample.usagebus-log" {
		t.Errorf("the subject is %s", subject)
	}
	// A program that decodes all of usage.v1.> as messages meets only a type that it does not know.
	if m, err := Unmarshal(MarshalStatus(want)); err != nil || m.Type != TypeStatus {
		t.Errorf("as a message it is %+v, %v", m, err)
	}
}

func TestAStatusPastALimitIsRefused(t *testing.T) {
	for want, spoil := range map[string]func(*Status){
		"no host":           func(s *Status) { s.Host = "" },
		"limit of 200":      func(s *Status) { s.Name = strings.Repeat("n", 201) },
		"the limit is 1024": func(s *Status) { s.Trouble = strings.Repeat("t", 1025) },
		"the limit is 16":   func(s *Status) { s.Machines = slices.Repeat(s.Machines, 17) },
		"at most 1h":        func(s *Status) { s.IntervalUS = 3601e6 },
		"between 0 and":     func(s *Status) { s.LagUS = -1 },
	} {
		s := fullStatus()
		spoil(s)
		if _, err := UnmarshalStatus(MarshalStatus(s)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	whole := MarshalStatus(fullStatus())
	for length := range whole {
		if _, err := UnmarshalStatus(whole[:length]); err == nil {
			t.Errorf("the first %d bytes pass for a status", length)
		}
	}
}
