// Package size reads amounts of memory as people write them.
package size

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

// Bytes is an amount of memory, below 2^53.
type Bytes int64

// form captures the number, the unit's first letter and the rest of the unit.
var form = regexp.MustCompile(`^(\d+\.?\d*|\.\d+)[\s\p{Zs}]*(?:([kmgtp])(ib?|b)?|b|bytes?)?$`)

// Parse reads a number and a unit, in any letter case. KB, MB and so on are
// powers of 1000. KiB and Ki are powers of 1024, and so is a lone K, as in
// Docker, systemd and the JVM.
func Parse(text string) (Bytes, error) {
	parts := form.FindStringSubmatch(strings.ToLower(strings.TrimSpace(text)))
	if parts == nil {
		return 0, fmt.Errorf("%.40q is not a size: write it like 512MiB, 1.5 GiB, 1536Mi or 2GB, with no sign or comma", text)
	}
	amount, _ := strconv.ParseFloat(parts[1], 64) // Too many digits give +Inf, which is refused below.
	prefix, suffix := parts[2], parts[3]
	if prefix == "" && amount != math.Trunc(amount) {
		return 0, fmt.Errorf("%.40q is not a whole number of bytes: add a unit, such as GiB", text)
	}
	if prefix != "" {
		base := 1024.0
		if suffix == "b" {
			base = 1000
		}
		amount *= math.Pow(base, float64(1+strings.Index("kmgtp", prefix)))
	}
	if amount >= 1<<53 {
		return 0, fmt.Errorf("%.40q is too large: a size must be below 8 PiB", text)
	}
	return Bytes(math.Round(amount)), nil
}

// UnmarshalText is [Parse] for flags and files.
func (b *Bytes) UnmarshalText(text []byte) (err error) {
	*b, err = Parse(string(text))
	return err
}

// String rounds the size for people to read.
func (b Bytes) String() string { return humanize.IBytes(uint64(b)) }
