package schema

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"
	"unicode/utf8"
)

// The longest strings that a publisher sends.
const (
	MaxNameBytes = 200
	MaxPathBytes = 1024
)

// CleanName makes any bytes fit for the wire: valid UTF-8 of at most
// [MaxNameBytes]. A name that had to change ends in a hash of the original,
// so that different names stay different.
func CleanName(name string) string { return clean(name, MaxNameBytes) }

// CleanPath is [CleanName] for a cgroup's path, which may have [MaxPathBytes].
func CleanPath(path string) string { return clean(path, MaxPathBytes) }

// ShortHash returns 8 hex digits that stand for the text.
func ShortHash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:4])
}

func clean(original string, limit int) string {
	if len(original) <= limit && utf8.ValidString(original) {
		return original
	}
	suffix := "~" + ShortHash(original)
	valid := strings.ToValidUTF8(original, string(utf8.RuneError))
	head := valid[:min(len(valid), limit-len(suffix))]
	return strings.ToValidUTF8(head, "") + suffix
}
