package properties

import "math"

// The properties that say which lines below a header are no rows. Without
// them, a line that looks like a header is a bad row.
var (
	ReadSkipAfterHeader = declare(number(0, math.MaxInt),
		readOption("skipAfterHeader", "skip_after_header", "Rows to skip below the header of each source file, such as a row of units."))
	ReadSkipRepeatedHeaders = declare(boolean(),
		readOption("skipRepeatedHeaders", "skip_repeated_headers", "Skips the rows that repeat the header, instead of loading them."))
)
