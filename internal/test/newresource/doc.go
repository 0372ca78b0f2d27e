// Package newresource tests that a resource needs nothing but its rows in the schema's two
// tables. It builds the programs with made-up rows, and publishes ticks that have their fields.
package newresource
