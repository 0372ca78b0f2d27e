package output_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"pgregory.net/rapid"

	"github.com/usagebus/usagebus/consumer/output"
)

// counter is a consumer whose state is how many numbered lines it has written.
type counter struct {
	t    rapid.TB
	dir  string
	set  *output.Set
	file *output.File
	next int
}

func (c *counter) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c *counter) path() string { return filepath.Join(c.dir, "out") }

// restart is a crash, unless the last commit was final.
func (c *counter) restart() {
	if c.set != nil {
		c.set.Close()
	}
	var err error
	c.set, err = output.Load(c.dir)
	c.must(err)
	c.file, err = c.set.Open(c.path(), "head\n")
	c.must(err)
	c.next, _ = strconv.Atoi(string(c.set.State()))
}

func (c *counter) write(lines int) {
	for range lines {
		fmt.Fprintln(c.file, "line", c.next)
		c.next++
	}
}

func (c *counter) commit(final bool) { c.must(c.set.Commit([]byte(strconv.Itoa(c.next)), final)) }

func (c *counter) intrude(text string) {
	file, err := os.OpenFile(c.path(), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	c.must(err)
	_, err = file.WriteString(text)
	c.must(err)
	c.must(file.Close())
}

func (c *counter) expect(suffix, want string) {
	c.t.Helper()
	if got, _ := os.ReadFile(c.path() + suffix); string(got) != want {
		c.t.Fatalf("out%s has %q, want %q", suffix, got, want)
	}
}

func start(t *testing.T) *counter {
	c := &counter{t: t, dir: t.TempDir()}
	c.restart()
	t.Cleanup(func() { c.set.Close() })
	return c
}

func TestCrashesLeaveEachLineOnce(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		c, most := &counter{t: r, dir: t.TempDir()}, 1
		c.restart()
		for _, step := range rapid.SliceOfN(rapid.IntRange(0, 6), 0, 12).Draw(r, "steps") {
			switch most = max(most, c.next); step {
			case 0:
				c.commit(false)
			case 1:
				c.commit(true)
				c.restart()
			case 2:
				c.restart()
			case 3:
				c.write(1)
				c.intrude("li")
				most = max(most, c.next)
				c.restart()
			default:
				c.write(step - 3)
			}
		}
		c.write(max(0, most-c.next))
		want := "head\n"
		for i := range c.next {
			want += fmt.Sprintln("line", i)
		}
		c.expect("", want)
		c.set.Close()
	})
}

func TestFileIsCutOnlyAtADifference(t *testing.T) {
	c := start(t)
	c.write(3)
	c.restart()
	c.write(1)
	c.expect("", "head\nline 0\nline 1\nline 2\n")
	fmt.Fprintln(c.file, "line one")
	c.expect("", "head\nline 0\nline one\n")
}

func TestLinesThatCannotBeMadeAgainStay(t *testing.T) {
	c, kept := start(t), ""
	c.write(2)
	c.intrude("torn")
	c.restart()
	c.file.Kept = func(line []byte) { kept += string(line); c.next++ }
	c.must(c.set.Keep())
	c.write(1)
	if c.expect("", "head\nline 0\nline 1\nline 2\n"); kept != "line 0\nline 1\n" {
		t.Errorf("kept %q", kept)
	}
}

func TestOthersLinesAfterACleanStopStay(t *testing.T) {
	c := start(t)
	c.write(1)
	c.commit(true)
	c.intrude("a note\n")
	c.restart()
	c.write(1)
	c.expect("", "head\nline 0\na note\nline 1\n")
}

func TestCrashAroundRotation(t *testing.T) {
	for stage := range 3 {
		c := start(t)
		c.write(1)
		c.commit(false)
		c.write(1)
		c.must(os.Rename(c.path(), c.path()+".1"))
		if stage > 0 {
			c.must(c.set.Reopen())
			c.write(1)
		}
		if stage > 1 {
			c.commit(false)
		}
		c.restart()
		c.write(4 - c.next)
		c.expect(".1", "head\nline 0\nline 1\n")
		c.expect("", "head\nline 2\nline 3\n")
	}
}

func TestRetiredFileIsHandedOverAtACheckpoint(t *testing.T) {
	c, done := start(t), 0
	c.file.Retire(func() { done++ })
	c.write(1)
	c.commit(false)
	c.commit(false)
	if c.expect("", "head\nline 0\n"); done != 1 {
		t.Errorf("done %d times", done)
	}
}

func TestSecondWriterIsRefused(t *testing.T) {
	if _, err := new(output.Set).Open(start(t).path(), ""); err == nil || !strings.Contains(err.Error(), "another consumer") {
		t.Error(err)
	}
}

func TestRefusedWritesWait(t *testing.T) {
	c := start(t)
	c.write(1)
	var limit syscall.Rlimit
	c.must(syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit))
	c.must(syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 15, Max: limit.Max}))
	c.write(2)
	err, backlog := c.set.Commit(nil, false), c.set.Backlog()
	c.must(syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit))
	if c.expect("", "head\nline 0\n"); err == nil || backlog != 14 {
		t.Errorf("got %v, and a backlog of %d", err, backlog)
	}
	c.must(c.set.Flush())
	c.expect("", "head\nline 0\nline 1\nline 2\n")
}

func TestAFileRotatesAtItsSizeAndLosesNoLineToACrash(t *testing.T) {
	c := start(t)
	c.must(c.set.RotateAt(c.path(), 15))
	c.write(1)
	c.commit(false)
	c.write(1)
	c.commit(false)
	c.write(1)
	c.restart()
	c.write(2)
	c.expect(".1", "head\nline 0\nline 1\n")
	c.expect("", "head\nline 2\nline 3\n")
}
