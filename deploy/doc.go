// Package deploy tests the units, packages, image and manifests in this folder.
// The tests that need `make dist` have the build tag dist, and `make test-dist` runs them.
package deploy
