package cgroup

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/usagebus/usagebus/schema"
)

// editSources gives the collectors that a test makes a copy of the rows, which it may change.
func editSources(t *testing.T) {
	original := sources
	sources = slices.Clone(original)
	t.Cleanup(func() { sources = original })
}

// ShuffleSources puts the rows in a random order.
func ShuffleSources(t *testing.T, random *rand.Rand) {
	editSources(t)
	random.Shuffle(len(sources), func(i, j int) { sources[i], sources[j] = sources[j], sources[i] })
}

// AddKey adds a key that says nothing of when it is read to a v2 file of names and numbers.
func AddKey(t *testing.T, file, name string, field schema.Field) {
	editSources(t)
	i := slices.IndexFunc(sources, func(s source) bool { return s.name == file && s.version == 2 })
	sources[i].parser = keyed(append(slices.Clone(sources[i].keys), key{name: name, slot: wire(field)})...)
}
