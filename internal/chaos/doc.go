// Package chaos holds the tests that kill, pause and cut off the built
// programs, and then hold the stream and the outputs against a known truth.
package chaos
