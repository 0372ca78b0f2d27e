package schema

import (
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"
)

func TestSubjects(t *testing.T) {
	stamp := Stamp{Node: "a.b"}
	for want, m := range map[string]Message{
		"usage.v1.node.a%2Eb.heartbeat":           {Type: TypeNode, Stamp: stamp},
		"usage.v1.node.a%2Eb.container.%2A%20%3E": {Type: TypeContainer, Stamp: stamp, Workload: Workload{ID: "* >"}},
		"usage.v1.node.a%2Eb.event.oom":           {Type: TypeEvent, Stamp: stamp, Event: EventOOM},
		"usage.v1.share.%28unattributed%29":       {Type: TypeShare, Workload: Workload{Tenant: Unattributed}},
	} {
		if got := m.Subject(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	for _, subject := range []string{"usage.v1.share.a", "usage.v1.node.a", "usage.v1.node.%zz.heartbeat", AlertSubject("a")} {
		if node, ok := NodeOf(subject); ok {
			t.Errorf("%s belongs to the node %q", subject, node)
		}
	}
}

func TestAnyBytesMakeOneTokenAndOneCleanName(t *testing.T) {
	token := regexp.MustCompile(`^usage\.v1\.node\.([\w-]|%[0-9A-F]{2})+\.>$`)
	for seed := range 500 {
		name := string(rapid.SliceOfN(rapid.Byte(), 1, 400).Example(seed))
		if node, ok := NodeOf(NodeFilter(name)); !ok || node != name || !token.MatchString(NodeFilter(name)) {
			t.Fatalf("%q gives %s", name, NodeFilter(name))
		}
		if clean := CleanName(name); !utf8.ValidString(clean) || len(clean) > MaxNameBytes || CleanName(clean) != clean {
			t.Fatalf("%q gives %q", name, clean)
		}
	}
}

func TestCleanNamesStayDistinct(t *testing.T) {
	long, seen := strings.Repeat("é", MaxNameBytes/2), map[string]bool{}
	for _, name := range []string{long, long + "a", long + "b", "\xfe", "\xff", "\ufffd"} {
		clean := CleanName(name)
		if seen[clean] || !utf8.ValidString(clean) || len(clean) > MaxNameBytes {
			t.Errorf("%q gives %q", name, clean)
		}
		seen[clean] = true
	}
	if !seen[long] || CleanPath(long+long) != long+long {
		t.Error("text within its limit was changed")
	}
}
