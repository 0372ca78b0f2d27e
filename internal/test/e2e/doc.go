// Package e2e tests the built programs together, on real cgroups and brokers.
// With -short it runs only the tests that depend on the kernel's cgroup version.
package e2e
