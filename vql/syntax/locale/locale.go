// Package locale knows what Denodo's built-in i18n names stand for.
package locale

import "strings"

// Locale says how times and numbers are written. What vqload does not know of
// one, such as all about a map that an export defines, is left empty.
type Locale struct {
	Name string
	// Zone is a name in the IANA database.
	Zone string
	// DecimalSeparator is "." or ",".
	DecimalSeparator string
	// English is about the names of months and days.
	English, WeekStartsOnSunday bool
}

// UTC is the Zone that vqload works in.
const UTC = "UTC"

// Named looks a locale up. An empty name is vqload's own.
func Named(name string) Locale {
	l := Locale{Name: strings.ToLower(name)}
	// The ending _iso only chooses how dates are shown.
	base := strings.TrimSuffix(l.Name, "_iso")
	american := map[string]string{
		"": UTC, "us_utc": UTC, "us_est": "America/New_York", "us_cst": "America/Chicago",
		"us_mst": "America/Denver", "us_pst": "America/Los_Angeles",
	}
	continental := map[string]string{
		"at": "Europe/Vienna", "be": "Europe/Brussels", "de": "Europe/Berlin", "es": "Europe/Madrid",
		"fr": "Europe/Paris", "it": "Europe/Rome", "nl": "Europe/Amsterdam", "pt": "Europe/Lisbon",
	}
	country := strings.TrimSuffix(base, "_euro")
	switch {
	case american[base] != "":
		l.Zone, l.DecimalSeparator, l.English, l.WeekStartsOnSunday = american[base], ".", true, true
	case continental[country] != "":
		l.Zone, l.DecimalSeparator = continental[country], ","
	case base == "gb":
		l.Zone, l.DecimalSeparator, l.English = "Europe/London", ".", true
	case base == "jp":
		l.Zone, l.DecimalSeparator, l.WeekStartsOnSunday = "Asia/Tokyo", ".", true
	}
	return l
}

// IsNeutral reports whether a query answers under the locale as under none.
func (l Locale) IsNeutral() bool { return l.Zone == UTC }
