// Package when reads times as people type them.
package when

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // a static binary may run where there are no zone files
)

// Flags are a period, from Since up to but not including Until.
type Flags struct {
	Since string `placeholder:"TIME" help:"Start of the period: 2027-01-31, 2027-01, '2027-01-31 14:00', 7d, 24h, yesterday, or RFC 3339."`
	Until string `placeholder:"TIME" help:"End of the period, in the same forms. A date or a month means its first moment, which is left out."`
	TZ    string `name:"tz" placeholder:"ZONE" help:"Zone of times that name none, such as UTC or Europe/Oslo (this machine's)."`
}

// Period is a span of time. An end that is zero is open.
type Period struct {
	Since, Until time.Time
	Zone         *time.Location
}

// Given reports whether either end is set.
func (f Flags) Given() bool { return f.Since != "" || f.Until != "" }

// Period reads the flags.
func (f Flags) Period(now time.Time) (p Period, err error) {
	if p.Zone, err = zone(strings.TrimSpace(f.TZ)); err != nil {
		return p, fmt.Errorf("--tz: %w; write it like UTC or Europe/Oslo", err)
	}
	now = now.In(p.Zone)
	if f.Since != "" {
		if p.Since, err = Parse(f.Since, now); err != nil {
			return p, fmt.Errorf("--since: %w", err)
		}
	}
	if f.Until != "" {
		if p.Until, err = Parse(f.Until, now); err != nil {
			return p, fmt.Errorf("--until: %w", err)
		}
		if !p.Until.After(p.Since) {
			return p, fmt.Errorf("--until (%s) is not after --since (%s)", p.Until.Format(time.RFC3339), p.Since.Format(time.RFC3339))
		}
	}
	return p, nil
}

func zone(name string) (*time.Location, error) {
	switch strings.ToLower(name) {
	case "", "local":
		return time.Local, nil
	case "utc":
		return time.UTC, nil
	}
	return time.LoadLocation(name)
}

var (
	layouts = []string{"2006-01", "2006-01-02", "2006-01-02T15:04", "2006-01-02T15:04:05", "2006-01-02T15:04Z07:00", time.RFC3339, "2006-01-02T15:04:05Z0700"}
	ago     = regexp.MustCompile(`^-?(?:(\d{1,4})w)?(?:(\d{1,5})d)?(\d.*?)??(?:ago)?$`)
	months  = regexp.MustCompile(`^\d+M$`)
)

// Parse reads one time. Text that names no zone is in now's, and days ago keep the time of day.
func Parse(text string, now time.Time) (time.Time, error) {
	words := strings.Fields(text)
	joined := strings.Join(words, "")
	if months.MatchString(joined) {
		return time.Time{}, errors.New(joined + " could be minutes or months: write minutes as 5m, and months as days or like 2027-01")
	}
	joined = strings.ToLower(joined)
	switch year, month, day := now.Date(); joined {
	case "now":
		return now, nil
	case "today":
		return firstMoment(time.Date(year, month, day, 0, 0, 0, 0, now.Location())), nil
	case "yesterday":
		return firstMoment(time.Date(year, month, day-1, 0, 0, 0, 0, now.Location())), nil
	}
	stamp := strings.ReplaceAll(strings.Replace(strings.ToUpper(strings.Join(words, " ")), " UTC", "Z", 1), " +", "+")
	stamp = strings.Replace(strings.ReplaceAll(stamp, " -", "-"), " ", "T", 1)
	for _, layout := range layouts {
		if t, err := time.ParseInLocation(layout, stamp, now.Location()); err == nil {
			if len(layout) <= len(time.DateOnly) {
				t = firstMoment(t)
			}
			return t, nil
		}
	}
	if part := ago.FindStringSubmatch(joined); part != nil && part[1]+part[2]+part[3] != "" {
		weeks, _ := strconv.Atoi(part[1]) // digits, or nothing
		days, _ := strconv.Atoi(part[2])
		if rest, err := time.ParseDuration("0s" + part[3]); err == nil {
			return now.AddDate(0, 0, -7*weeks-days).Add(-rest), nil
		}
	}
	return time.Time{}, fmt.Errorf("%.60q is not a time: write it like 2027-01-31, 2027-01, 7d, 24h, yesterday or 2027-01-31T14:00:00Z", text)
}

// firstMoment corrects a midnight that the clocks skipped, which Go may put in the day before.
func firstMoment(midnight time.Time) time.Time {
	if midnight.Hour() > 12 {
		_, midnight = midnight.ZoneBounds()
	}
	return midnight
}
