package parquet

import (
	"fmt"
	"strings"

	"github.com/vqload/vqload/worker/column"
)

// calendar is how a writer counted old days.
type calendar uint8

const (
	proleptic calendar = iota
	// hybrid is Julian before 15 October 1582, as in java.util.
	hybrid
	// doubtful may be either. Its timestamps also depend on the writer's zone.
	doubtful
)

const (
	gregorianStart = -141_427
	// zonesStart is 1900, before which Java's two libraries differ on time zones.
	zonesStart   = -25_567 * column.MicrosPerDay
	reasonLegacy = "was written in the legacy calendar of Spark or Hive, where it means another moment; " +
		"write the file again with Spark 3.1 or later, with its rebase modes set to CORRECTED"
)

// calendars is what a footer says about the meaning of dates and timestamps.
type calendars struct {
	dates, instants, int96 calendar
	// shiftedINT96 says that Hive moved clock times from its own zone to UTC.
	shiftedINT96 bool
}

func isUTC(zone string) bool { return zone == "UTC" || zone == "Etc/UTC" || zone == "GMT" }

func calendarsOf(f *footer) calendars {
	keys := map[string]string{}
	for _, pair := range f.Metadata {
		keys[pair.Key] = pair.Value
	}
	has := func(key string) bool { _, ok := keys[key]; return ok }
	instants := doubtful
	if isUTC(keys["org.apache.spark.timeZone"]) {
		instants = hybrid
	}
	c := calendars{shiftedINT96: has(hiveZoneKey) && !isUTC(keys[hiveZoneKey])}
	switch version := keys[sparkVersionKey]; {
	case version != "" || has("org.apache.spark.sql.parquet.row.metadata") && strings.HasPrefix(f.CreatedBy, "parquet-mr"):
		var major, minor int
		// A Spark that gives no version is older than 3, as 0.0 is.
		_, _ = fmt.Sscanf(version, "%d.%d", &major, &minor)
		if major < 3 || has("org.apache.spark.legacyDateTime") {
			c.dates, c.instants = hybrid, instants
		}
		if major < 3 || major == 3 && minor == 0 || has("org.apache.spark.legacyINT96") {
			c.int96 = instants
		}
	case keys[hiveProlepticKey] == "false":
		c.dates, c.int96 = hybrid, doubtful
	case !has(hiveProlepticKey) && f.Schema[0].Name == "hive_schema" && strings.HasPrefix(f.CreatedBy, "parquet-mr version"):
		c.dates, c.int96 = doubtful, doubtful
	}
	return c
}

// date returns the day that has, in our calendar, the name that a day before
// gregorianStart has in the writer's. 29 February 1500 has none.
func (c calendar) date(days int64) (int64, bool) {
	// Julian years repeat after four. These start on 1 March, far in the past.
	const daysPerCycle, cyclesBefore, marchOfYearZero = 1461, 2_000_000, -719_470
	since := days - marchOfYearZero + cyclesBefore*daysPerCycle
	years := (4*since + 3) / daysPerCycle
	dayOfYear := int(since - years*daysPerCycle/4)
	fromMarch := (5*dayOfYear + 2) / 153
	year, month, day := int(years-4*cyclesBefore)+fromMarch/10, (fromMarch+2)%12+1, dayOfYear-(153*fromMarch+2)/5+1
	return column.Days(year, month, day), c == hybrid && column.ValidDate(year, month, day)
}

func (c calendar) timestamp(micros int64) (int64, bool) {
	if c != hybrid || micros >= gregorianStart*column.MicrosPerDay {
		return micros, c != doubtful || micros >= zonesStart
	}
	days, timeOfDay := column.SplitTimestamp(micros)
	days, named := c.date(days)
	micros, fits := column.JoinTimestamp(days, timeOfDay)
	return micros, named && fits
}
