// Package chaos holds the tests that kill, pause and cut off the built programs,
// fill their disks and move or lose their folders, and then hold the stream, the
// outputs and the bill against a known truth.
package chaos
