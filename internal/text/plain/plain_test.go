package plain

import "testing"

func TestTerminal(t *testing.T) {
	for in, want := range map[string]string{
		`wéb "1" 日本\x2d`: `wéb "1" 日本\x2d`,
		"a\x1b[2J\r\n\t": `a\x1b[2J\r\n\t`,
		"\u009b\u202ex":  `\u009b\u202ex`,
		"\x9b\"\ufffd":   "\\x9b\"\ufffd",
	} {
		if got := Terminal(in); got != want {
			t.Errorf("Terminal(%q) = %q, want %q", in, got, want)
		}
	}
}

func TestCell(t *testing.T) {
	for in, want := range map[string]string{
		"": "", "web-1": "web-1", "a=b;c": "a=b;c",
		"=1+1": "'=1+1", "+1": "'+1", "-1": "'-1", "@a": "'@a", "  =1": "'  =1", "＝1": "'＝1",
		"\t=1": `\t=1`, "a;=1": "a;'=1",
	} {
		if got := Cell(in); got != want {
			t.Errorf("Cell(%q) = %q, want %q", in, got, want)
		}
	}
}
