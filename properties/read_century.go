package properties

// ReadCenturyStart places the years that a source file writes with two digits.
var ReadCenturyStart = declare(number(1000, 9900),
	readOption("centuryStart", "century_start", "The first of the hundred years that a year of two digits stands for, such as 1930."))
