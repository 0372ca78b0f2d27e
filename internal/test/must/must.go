// Package must ends a test when a step that only sets it up fails.
package must

import "testing"

// Succeed fails the test at once if there is an error.
func Succeed(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Do panics if there is an error. It is for code that has no test at hand, or runs in another goroutine.
func Do(err error) {
	if err != nil {
		panic(err)
	}
}

// Get returns a call's value, and panics if the call failed.
func Get[Value any](value Value, err error) Value {
	Do(err)
	return value
}
