package suggest

import "testing"

func TestInstead(t *testing.T) {
	for typed, want := range map[string]string{
		"pid": "did you mean pids?", "NAEM": "did you mean name?", "limit": "did you mean mem_limit_bytes?",
		"elsewhere": "use one of id, image, mem_limit_bytes, name, pids",
	} {
		if got := Instead(typed, []string{"pids", "id", "image", "name", "mem_limit_bytes"}); got != want {
			t.Errorf("%s: got %q, want %q", typed, got, want)
		}
	}
}
