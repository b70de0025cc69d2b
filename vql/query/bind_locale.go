package query

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/vqload/vqload/adapters/sqlop"
	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/vql/syntax/locale"
	"github.com/vqload/vqload/worker/column"
)

// localeScope is the 'i18n' of the query that is being bound. The binder has
// none where the locale is neutral.
type localeScope struct {
	locale.Locale
	// inherited is true within a view that has no locale of its own. Such a view
	// may be cached for all its readers, so its rows must not depend on one.
	inherited bool
	// zoned holds the instants that were written with an offset.
	zoned map[string]bool
}

// enterLocale makes a query's locale hold until leave is called.
func (b *binder) enterLocale(q *syntax.Query) (leave func()) {
	outer := b.locale
	named := locale.Named(q.Locale)
	switch {
	case q.Locale == "":
	case named.IsNeutral():
		b.locale = nil
	default:
		b.locale = &localeScope{Locale: named, zoned: map[string]bool{}}
	}
	return func() { b.locale = outer }
}

// enterView is enterLocale for the step into a view.
func (b *binder) enterView() (leave func()) {
	outer := b.locale
	if outer != nil {
		b.locale = &localeScope{Locale: outer.Locale, inherited: true, zoned: outer.zoned}
	}
	return func() { b.locale = outer }
}

func (l *localeScope) refuse(what, remedy string) error {
	return syntax.Lacks("%s under 'i18n' = %s; %s", what, syntax.Text(l.Name).Quoted(), remedy)
}

const leaveOutLocale = "leave 'i18n' out of the CONTEXT to work in UTC and in English"

// zone returns the time zone, where it may be used.
func (l *localeScope) zone() (*time.Location, error) {
	if l.inherited {
		return nil, l.refuse("a view that depends on its reader's time zone", "give 'i18n' in the CONTEXT of that view")
	}
	zone, err := time.LoadLocation(l.Zone)
	if err != nil || l.Zone == "" {
		return nil, l.refuse("the time zone", leaveOutLocale)
	}
	return zone, nil
}

// localize makes a bound expression give the locale's answer, or refuses it.
// The expression's operands have been through it already.
func (b *binder) localize(written syntax.Expr, e *expr) (*expr, error) {
	if b.locale == nil {
		return e, nil
	}
	switch written := written.(type) {
	case *syntax.Literal:
		instant := parsedOrNil(written.Value, instantType)
		if instant != nil && hasOffset(written.Value) {
			b.locale.zoned[instant.text] = true
		}
	case *syntax.Call:
		if clock(string(written.Name), b.now) != nil && e.op == opLiteral {
			return b.localClock(string(written.Name), e)
		}
	}
	return e, b.localizeAll(e)
}

// hasOffset is true of a valid timestamp with more than digits after its time.
func hasOffset(text string) bool {
	_, fromMinutes, _ := strings.Cut(text, ":")
	return strings.Trim(fromMinutes, "0123456789:., ") != ""
}

func (b *binder) localClock(name string, inUTC *expr) (*expr, error) {
	if inUTC.t.Kind == column.TimestampTZ {
		b.locale.zoned[inUTC.text] = true
		return inUTC, nil
	}
	zone, err := b.locale.zone()
	if err != nil {
		return nil, err
	}
	_, offset := b.now.In(zone).Zone()
	return clock(name, b.now.Add(time.Duration(offset)*time.Second)), nil
}

// localizeAll changes expressions in place, and leaves alone what it has changed before.
func (b *binder) localizeAll(all ...*expr) error {
	if b.locale == nil {
		return nil
	}
	for _, e := range all {
		if err := b.localizeAll(e.args...); err != nil {
			return err
		}
		if err := b.locale.check(e); err != nil {
			return err
		}
		if err := b.shiftZone(e); err != nil {
			return err
		}
	}
	return nil
}

// check refuses what depends on the locale in a way that vqload cannot follow.
func (l *localeScope) check(e *expr) error {
	isInstant := e.t.Kind == column.TimestampTZ
	switch {
	case e.op == opLiteral && isInstant && !l.zoned[e.text]:
		return l.refuse("a timestamptz constant without an offset", "write one, as in '2025-01-15 12:00:00+01:00'")
	case e.op == sqlop.GetDayOfWeek && !l.WeekStartsOnSunday:
		return l.refuse("GETDAYOFWEEK, whose week starts on Sunday,", leaveOutLocale)
	case e.op == sqlop.Cast && isInstant && e.args[0].t.Kind == column.Text,
		e.op == sqlop.Cast && e.t.Kind == column.Text && e.args[0].t.Kind == column.TimestampTZ:
		return l.refuse("a cast between text and timestamptz", "use FORMATDATE or TO_TIMESTAMPTZ")
	case e.op != sqlop.FormatDate && e.op != sqlop.ParseDate:
		return nil
	}
	has := func(codes ...string) bool {
		return slices.ContainsFunc(codes, func(code string) bool { return strings.Contains(e.args[0].text, code) })
	}
	switch {
	case !l.English && has("%B", "%b", "%A", "%a", "%p"):
		return l.refuse("the names of months and days", leaveOutLocale)
	case e.args[1].t.Kind == column.TimestampTZ && has("+0000", "Z"):
		return l.refuse("an offset in FORMATDATE", leaveOutLocale)
	case isInstant && !has("%z"):
		return l.refuse("a pattern for a timestamptz without an offset", "write CAST(TO_TIMESTAMP(...) AS timestamptz)")
	}
	return nil
}

// shiftZone puts the zone's wall clock between an instant and what looks at its date or its time.
func (b *binder) shiftZone(e *expr) error {
	at := slices.IndexFunc(e.args, func(arg *expr) bool { return arg.t.Kind == column.TimestampTZ })
	isInstant := e.t.Kind == column.TimestampTZ
	// Adding hours, minutes or seconds is the same in every zone.
	isCalendar := e.is(sqlop.GetYear, sqlop.GetQuarter, sqlop.GetMonth, sqlop.GetDay, sqlop.GetHour, sqlop.GetMinute, sqlop.GetSecond,
		sqlop.GetDayOfWeek, sqlop.GetDayOfYear, sqlop.DaysBetween, sqlop.MonthsBetween, sqlop.FirstDayOfMonth, sqlop.LastDayOfMonth,
		sqlop.AddYear, sqlop.AddMonth, sqlop.AddWeek, sqlop.AddDay, sqlop.FormatDate)
	takesInstant := at >= 0 && (isCalendar || e.op == sqlop.Cast && !isInstant)
	makesInstant := at < 0 && e.op == sqlop.Cast && isInstant
	if !takesInstant && !makesInstant {
		return nil
	}
	if _, err := b.locale.zone(); err != nil {
		return err
	}
	doubtful := slices.IndexFunc(b.inputs, func(in Input) bool { return in.ZoneInDoubt })
	if doubtful >= 0 {
		return b.locale.refuse(fmt.Sprintf("the time zone of view %s, whose source may store times without one,", b.inputs[doubtful].Name),
			"declare such columns as timestamp, and give that view I18N us_utc")
	}
	zone := literal(textType, b.locale.Zone)
	if makesInstant {
		*e = *apply(sqlop.FromWallClock, instantType, zone, as(e.args[0], timestampType))
		return nil
	}
	args := slices.Clone(e.args)
	args[at] = apply(sqlop.ToWallClock, timestampType, zone, args[at])
	switch {
	case isInstant:
		*e = *apply(sqlop.FromWallClock, instantType, zone, apply(e.op, timestampType, args...))
	case e.op == sqlop.Cast:
		*e = *as(args[at], e.t)
	default:
		e.args = args
	}
	return nil
}

// isZoneFree is true where the catalog may apply a condition in UTC. Plain
// conditions depend on a zone only through a timestamptz.
func (b *binder) isZoneFree() bool { return b.locale == nil || b.locale.inherited }
