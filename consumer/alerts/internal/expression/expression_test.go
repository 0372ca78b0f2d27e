package expression

import (
	"errors"
	"flag"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/expr-lang/expr"
	"pgregory.net/rapid"

	"github.com/usagebus/usagebus/consumer/history"
	"github.com/usagebus/usagebus/schema"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line can still choose another
	m.Run()
}

func sample() *Input {
	m := &schema.Message{Workload: schema.Workload{Name: "web-2GiB", Labels: schema.Labels{{Key: "a.b/c", Value: "x"}}}}
	m.Values.Set(schema.CPUCores, 2)
	m.Values.Set(schema.MemUsageBytes, 1536<<20)
	return &Input{Sample: m, Reading: new(history.Reading), Tenant: "shop", Span: time.Second}
}

func TestVerdicts(t *testing.T) {
	for want, sources := range map[Truth][]string{
		True: {
			`mem_usage_bytes == 1.5GiB`, `mem_usage_bytes == 1536Mi`, `mem_usage_bytes == 1.5 gib`, `mem_usage_bytes == 1536M`,
			`2GB == 2e9`, `1_000 == 0x3e8`, `0x1b == 27`, `name == "web-2GiB"`, `name matches '^web-\\d'`, `labels["a.b/c"] == "x"`,
			`labels.team == nil`, `tenant in ["db", "shop"]`, `name not startsWith "db"`, `1 < cpu_cores < 3`, `max(cpu_cores, 5) == abs(-5)`,
			`pids > 1 || cpu_cores > 1`, `pids == nil`, `(pids ?? 7) == 7`, `!(pids > 1 && cpu_cores > 5)`, `7 / 2 == 3.5`,
		},
		False: {`pids > 1 and cpu_cores > 5`, `pids != nil`, `cpu_cores in []`},
		Unknown: {
			`pids > 1`, `pids != 1`, `not (pids > 1)`, `pids > 1 or false`, `pids * 0 == 0`, `pids ** 0 == 1`, `cpu_cores / 0 > 1`, `pids in [1]`,
			`(pids > 1 ? 1 : 1) == 1`, `max(pids, 1) >= 1`, `rate(cpu_usage_us) >= 0`, `increase(oom_kills, "1m") == 0`, `avg(pids, "1m") >= 0`,
		},
	} {
		for _, source := range sources {
			var windows Windows
			c, err := Compile(source, Container, &windows)
			if err != nil {
				t.Errorf("%s: %v", source, err)
				continue
			}
			in := sample()
			if windows.Observe(in, new(Memory)); c.Holds(in) != want {
				t.Errorf("%s is %d, want %d", source, c.Holds(in), want)
			}
		}
	}
}

func TestMistakes(t *testing.T) {
	for source, want := range map[string]string{
		`mem_limit_ration > 0.9`:          "did you mean mem_limit_ratio?",
		`MEM_LIMIT_RATIO > 0.9`:           "did you mean mem_limit_ratio?",
		`working_set > 1`:                 "did you mean mem_working_set_bytes?",
		`load1 > 4`:                       "is in the scope node",
		`cpu_cores`:                       "cpu_cores is a number, and true or false is needed",
		`name > 3`:                        "name is text, and a number is needed",
		`cpu_cores == "2"`:                `"2" is text, and a number is needed`,
		`cpu_cores > 500m`:                "500m is unclear",
		`avg(cpu_cores, 5m) > 1`:          "put a window in quotes",
		`avg(cpu_cores) > 1`:              `write avg(x, "5m")`,
		`avg(cpu_cores, "5") > 1`:         "the window is",
		`avg(cpu_cores, "1000d") > 1`:     "from 1s to 7d",
		`avg(cpu_usage_us, "5m") > 1`:     "put rate(cpu_usage_us) in its place",
		`rate(pids) > 1`:                  "rate takes a counter",
		`quantile(pids, 95, "1m") > 1`:    "write quantile(x, 0.95",
		`avg_over_time(pids, "1m") > 1`:   "did you mean avg?",
		`count(pids > 1, "1m") > 1`:       "the scope event has one function",
		`pids = 1`:                        "compare with ==",
		`mem_limit_ratio > 90%`:           "write 90% as 0.9",
		`mem_limit_ratio > 0,9`:           "with a point",
		`name == “web”`:                   "straight quotes",
		`pids > 1 AND pids < 3`:           "lower case",
		`pids > 9000PiB`:                  "too large",
		`name matches "("`:                "missing closing )",
		`name matches "(a{1000}){1000}"`:  "invalid repeat count",
		`all(1..1000000000, # > 0)`:       "unknown function all",
		`pids in 1..1000000000`:           "in takes a list",
		`let a = 1; a > 0`:                "no loops, variables",
		`repeat(name, 1000000000) == "a"`: "unknown function repeat",

		strings.Repeat("(", 5000):            "over the limit of 4096 bytes",
		strings.Repeat("1+", 1000) + "1 > 0": "over the limit of 500 terms",
		// Each level doubles the tree.
		strings.Repeat("(0<", 200) + "1" + strings.Repeat("<2?1:0)", 200) + ">0": "over the limit of 500 terms",
	} {
		if _, err := Compile(source, Container, new(Windows)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60s: got %v, want %q", source, err, want)
		}
	}
}

func genNumber(t *rapid.T, depth int) string {
	if depth == 0 {
		return rapid.SampledFrom([]string{"cpu_cores", "mem_usage_bytes", "0.0", "2.0", "0.25"}).Draw(t, "leaf")
	}
	a, b := genNumber(t, rapid.IntRange(0, depth-1).Draw(t, "depth")), genNumber(t, depth-1)
	form := rapid.SampledFrom([]string{"%s + %s", "(%s - %s)", "%s * -(%s)", "max(%s, %s)", "min(%s, abs(%s))", "(%s > 1 ? %s : 3.0)"})
	return fmt.Sprintf(form.Draw(t, "form"), a, b)
}

func genCondition(t *rapid.T, depth int) string {
	if depth == 0 {
		operator := rapid.SampledFrom([]string{"<", "<=", "==", "!=", ">", ">="}).Draw(t, "operator")
		return genNumber(t, 2) + operator + genNumber(t, 1)
	}
	form := rapid.SampledFrom([]string{"%s && %s", "%s or %s", "not (%s) and (%s)", "(%s) == (%s)", "(%s) != (%s)"})
	return fmt.Sprintf(form.Draw(t, "form"), genCondition(t, depth-1), genCondition(t, depth-1))
}

func TestWithNothingAbsentItAgreesWithExpr(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		source := genCondition(t, rapid.IntRange(0, 2).Draw(t, "depth"))
		want, err := expr.Eval(source, map[string]float64{"cpu_cores": 2, "mem_usage_bytes": 1536 << 20})
		if err != nil {
			t.Fatal(err)
		}
		c, err := Compile(source, Container, new(Windows))
		if err != nil || c.Holds(sample()) != TruthOf(want.(bool)) {
			t.Fatalf("%s: expr says %v; error %v", source, want, err)
		}
	})
}

func TestWindowsSlideAndSurviveSaving(t *testing.T) {
	// A long time at 100, then 1 and 3 in turn.
	for source, want := range map[string]float64{
		`avg(pids, "32s")`: 2, `min(pids, "32s")`: 1, `max(pids, "32s")`: 3, `stddev(pids, "32s")`: 1,
		`quantile(pids, 0.9, "32s")`: 3, `max(pids, "2m")`: 100, `max(avg(pids * 2, "16s"), "16s")`: 4.12,
	} {
		var windows Windows
		c, err := Compile(source+" > 0", Container, &windows)
		if err != nil {
			t.Fatal(err)
		}
		var kept, saved Memory
		a, b := sample(), sample()
		b.Sample = a.Sample
		for second := 1; second <= 150; second++ {
			a.Time, b.Time = time.Unix(int64(second), 0), time.Unix(int64(second), 0)
			if a.Sample.Values.Set(schema.Pids, 100); second > 100 {
				a.Sample.Values.Set(schema.Pids, float64(1+second%2*2))
			}
			windows.Observe(a, &kept)
			if windows.Observe(b, &saved); c.Value(a) != c.Value(b) {
				t.Fatalf("%s at %d: %v, but %v after saving", source, second, c.Value(a), c.Value(b))
			}
			var saver Saver
			saved, err = windows.Restore(saver.Save(saved), windows.Names())
			if err := errors.Join(saver.Err(), err); err != nil {
				t.Fatalf("%s: cannot save and restore: %v", source, err)
			}
		}
		if got := c.Value(a); !(math.Abs(got-want) <= want/100) {
			t.Errorf("%s is %v, want %v", source, got, want)
		}
	}
}

func FuzzCompile(f *testing.F) {
	f.Add(`avg(pids, "1m") > 2GiB || name in ["a"] && !(rate(oom_kills) ?? 0 > 1) ? labels.a == nil : silent`, uint8(0))
	f.Add(`count(event == "oom", "1m") > quantile(down_seconds, 0.5, "1s") || increase(oom_kills) > 0`, uint8(3))
	f.Fuzz(func(_ *testing.T, source string, scope uint8) {
		var windows Windows
		if c, err := Compile(source, Scope(scope%Scopes), &windows); err == nil {
			in := sample()
			windows.Observe(in, new(Memory))
			c.Holds(in)
			c.Values(in, map[string]float64{})
		}
	})
}
