package schema

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/vmihailenco/msgpack/v5"
)

func TestWhatIsNoFieldIsAbsentAndChangesNothing(t *testing.T) {
	var full Values
	for f := range Fields(inPublished | InShare) {
		full.Set(f, 1)
	}
	unknown, _ := FieldNamed("no_such_field")
	attribute, _ := FieldNamed("node")
	for _, f := range []Field{0, unknown, attribute, NumFields + 1, 256 + Pids, math.MaxUint16} {
		v := full
		v.Set(f, 7)
		v.Set(f, integerBound)
		v.Add(f, 7)
		v.Clear(f)
		v.Copy(f, new(Values))
		if _, present := v.Get(f); present || v.Has(f) || v != full {
			t.Errorf("%v is present, or has changed another field", f)
		}
		if d := f.Definition(); f.IsValid() || f.IsCounter() || d.Name != "" || d.Kind != 0 || !strings.HasPrefix(f.String(), "Field(") {
			t.Errorf("%v has the row %+v", f, d)
		}
	}
}

func TestOnlyATextRowHasText(t *testing.T) {
	for _, d := range append(Definitions(), Definition{}, Definition{Kind: Text}) {
		if text := d.TextOf(sample()); text != "" && d.Kind != Text || d.Name == "name" && text != "web" {
			t.Errorf("%s has the text %q", d.Name, text)
		}
	}
}

func TestCallersCannotChangeTheTable(t *testing.T) {
	before := fieldTables()
	clear(Definitions())
	clear(Counters(InContainer))
	if fieldTables() != before || slices.Contains(Counters(InContainer), 0) {
		t.Error("the table has changed")
	}
}

func TestEachMeasuresColumnsAgree(t *testing.T) {
	headings := map[string]bool{}
	for _, d := range measures {
		if d.Heading == "" || len(d.Heading) > 12 || headings[d.Heading] {
			t.Errorf("%s needs a heading of its own, of at most 12 characters", d.Name)
		}
		headings[d.Heading] = true
		if (d.Kind == Counter) != (d.OverTime == OverTimeRise) {
			t.Errorf("%s: all counters, and nothing else, are summarised by their rise", d.Name)
		}
		if d.Nested == TakenOut && d.Across != AcrossSum {
			t.Errorf("%s is subtracted from an outer workload, so it must be a sum", d.Name)
		}
	}
}

func TestAFieldIsSavedByName(t *testing.T) {
	type state struct{ Field Field }
	for f := range Field(NumFields + 1) {
		saved, err := msgpack.Marshal(state{f})
		got := state{Pids}
		if err == nil {
			err = msgpack.Unmarshal(saved, &got)
		}
		if err != nil || got.Field != f || !strings.Contains(string(saved), f.Definition().Name) {
			t.Errorf("%v is saved as %q, and read as %v: %v", f, saved, got.Field, err)
		}
	}
}

func TestTheFirstReleasesNumbersKeepTheirMeaning(t *testing.T) {
	for number, want := range map[uint8]Field{0: Containers, 9: CPUCores, 27: MemAnonBytes, 57: MaxShare, 58: 0} {
		saved, _ := msgpack.Marshal(number)
		var got Field
		if err := msgpack.Unmarshal(saved, &got); got != want || (err == nil) != want.IsValid() {
			t.Errorf("%d is read as %v, want %v: %v", number, got, want, err)
		}
	}
}
