package cache

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker/column"
)

// lastRefresh stands, in a preload's condition, for the start of the last load.
const lastRefresh = "'@LAST_REFRESH_DATE'"

// IsIncremental reports whether a condition, which may be nil, asks for the
// rows that changed since the last load.
func IsIncremental(condition syntax.Expr) bool {
	return condition != nil && strings.Contains(condition.String(), lastRefresh)
}

// westmost is the offset of the zone whose clocks show the earliest time.
const westmost = -12 * time.Hour

// since returns an incremental condition with its date filled in. Each
// condition has its own date, since one may pass over rows that another wants.
// Rows without a zone are taken to be stamped in UTC or in local time. With
// anyZone the date lies back far enough for all zones, and so for slow commits.
func since(e Entry, condition syntax.Expr, overlap time.Duration, anyZone bool) (syntax.Expr, error) {
	text := condition.String()
	start := cmp.Or(e.Increments[text], e.AsOf).Add(-overlap).UTC()
	_, local := start.Local().Zone()
	wallClock := start.Add(min(0, time.Duration(local)*time.Second))
	if anyZone {
		start = start.Add(westmost)
		wallClock = start
	}
	dated, err := syntax.ParseCondition(text)
	if err != nil {
		return nil, err
	}
	fillIn(e, dated, column.TimestampTZ, start.Format(time.DateTime+"+00"))
	// A row that changed later on the same day has no later date.
	fillIn(e, dated, column.Date, wallClock.AddDate(0, 0, -1).Format(time.DateOnly))
	return syntax.ParseCondition(strings.ReplaceAll(dated.String(), lastRefresh, "'"+wallClock.Format(time.DateTime)+"'"))
}

// fillIn puts in the date where it is compared with a column of one kind.
func fillIn(e Entry, condition syntax.Expr, kind column.Kind, date string) {
	isOfKind := func(side syntax.Expr) bool {
		ref, ok := side.(*syntax.ColumnRef)
		return ok && slices.ContainsFunc(e.Columns, func(c column.Column) bool {
			return c.Type.Kind == kind && strings.EqualFold(c.Name, string(ref.Name))
		})
	}
	switch c := condition.(type) {
	case *syntax.Logical:
		for _, term := range c.Terms {
			fillIn(e, term, kind, date)
		}
	case *syntax.Binary:
		literal := &syntax.Literal{Kind: syntax.String, Value: date}
		if isOfKind(c.Left) && c.Right.String() == lastRefresh {
			c.Right = literal
		} else if isOfKind(c.Right) && c.Left.String() == lastRefresh {
			c.Left = literal
		}
	}
}
