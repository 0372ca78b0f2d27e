// Package upgrade tests that today's programs go on from what a release stored.
//
// Its tests tell one story, in which a release runs a made-up node and is
// stopped or killed, and today's programs take over its data folder. The stored
// tests begin from the folders in testdata. The live tests run the release itself.
package upgrade
