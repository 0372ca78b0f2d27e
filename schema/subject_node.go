package schema

import (
	"slices"
	"strings"
)

// NodeFilters returns the subject filters for some nodes or, given none, for all.
func NodeFilters(nodes []string) (filters []string) {
	if len(nodes) == 0 {
		return []string{NodeSubjects}
	}
	for _, node := range nodes {
		filters = append(filters, NodeFilter(node))
	}
	slices.Sort(filters)
	return slices.Compact(filters)
}

// NodeTokenOf returns the node's token in a subject. It leaves the token escaped, so it does not allocate.
func NodeTokenOf(subject string) string {
	token, _, _ := strings.Cut(strings.TrimPrefix(subject, strings.TrimSuffix(NodeSubjects, ">")), ".")
	return token
}
