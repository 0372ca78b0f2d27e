// Package suggest says what a mistyped name may have meant.
package suggest

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

const (
	maxListed = 12
	maxTyped  = 64
)

// Instead returns the end of an error message: the nearest of the known
// names, or all of them if they are few and none is near.
func Instead(typed string, known []string) string {
	typed = strings.ToLower(typed[:min(len(typed), maxTyped)])
	known = slices.Sorted(slices.Values(known))
	nearest, least := "", 2*maxTyped
	for _, name := range known {
		// A typing error counts two, so that the hints below can break ties.
		distance := 2 * levenshtein.ComputeDistance(typed, strings.ToLower(name))
		if typed != "" && !strings.EqualFold(typed[:1], name[:1]) {
			distance++ // The first letter is seldom the wrong one.
		}
		if len(typed) > 2 && strings.Contains(name, typed) {
			distance = min(distance, 3) // An abbreviation is nearer than two typing errors.
		}
		if distance < least {
			nearest, least = name, distance
		}
	}
	if least > max(4, len(typed)) && len(known) <= maxListed {
		return "use one of " + strings.Join(known, ", ")
	}
	return fmt.Sprintf("did you mean %s?", nearest)
}
