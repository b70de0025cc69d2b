package sqlrows

import (
	"fmt"
	"reflect"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/column"
)

const (
	slotBytes  = 8
	timeLayout = "2006-01-02 15:04:05.999999999Z07:00"
)

// cell puts one column's values into a batch, row after row.
type cell struct {
	column  column.Column
	batch   *column.Batch
	vector  *column.Vector
	row     int
	convert func(value any) any
	advise  func(value string) worker.Hint
	// set is chosen by the first value that is not NULL. It reports false for
	// a value of a Go type that it does not take.
	set func(value any) bool
	// spans is the vector that takes bytes as they are, once that is known.
	spans *column.Vector

	// text gathers the values for cast, when the driver's are not ready to use.
	text   column.Vector
	cast   column.Cast
	isCast bool
}

func (c *cell) begin() {
	c.row = 0
	if c.set == nil || c.isCast {
		c.text.Reset(column.Type{Kind: column.Text}, c.batch.Rows)
	}
}

func (c *cell) end() {
	if c.column.Type.Kind == column.Text {
		c.checkText()
	}
	if !c.isCast {
		return
	}
	c.text.Truncate(c.batch.Rows)
	c.vector.Reset(c.column.Type, c.batch.Rows)
	c.cast(&c.text, c.vector, func(row int, reason string) { c.fault(row, string(c.text.Bytes(row)), reason) })
}

// Scan takes the next row's value, and keeps no reference to it.
func (c *cell) Scan(value any) error {
	if text, ok := value.([]byte); ok && c.spans != nil && c.convert == nil {
		c.spans.SetBytes(c.row, text)
		c.row++
		c.batch.Bytes += int64(slotBytes + len(text))
		return nil
	}
	if c.convert != nil && value != nil {
		value = c.convert(value)
	}
	if value == nil {
		c.vector.SetNull(c.row)
		if c.set == nil || c.isCast {
			c.text.SetNull(c.row)
		}
	} else {
		if c.set == nil {
			c.choose(value)
		}
		if !c.set(value) {
			return fmt.Errorf("column %s: the driver's %T cannot be read as a %s; cast the column in a query",
				c.column.Name, value, c.column.Type)
		}
	}
	c.row++
	c.batch.Bytes += slotBytes
	return nil
}

func (c *cell) choose(first any) {
	kind := c.column.Type.Kind
	_, isInteger := asInteger(first)
	_, isFloat := asFloat(first)
	_, isTime := first.(time.Time)
	switch {
	case kind == column.Text, kind == column.Blob:
		c.set, c.spans = c.setSpan, c.vector
	case isInteger && (kind == column.Int || kind == column.Long):
		c.set = c.setInteger
	case isFloat && (kind == column.Float || kind == column.Double):
		c.set = c.setFloat
	case isTime && column.Date <= kind && kind <= column.TimestampTZ:
		c.set = c.setTime
	default:
		c.set, c.spans, c.isCast = c.setSpan, &c.text, true
	}
}

func (c *cell) fault(row int, value, reason string) {
	c.vector.SetNull(row)
	fault := column.Fault{Row: row, Column: c.column.Name, Value: value, Reason: reason}
	if c.advise != nil {
		fault.Hint = c.advise(value)
	}
	c.batch.Faults = append(c.batch.Faults, fault)
}

func (c *cell) setSpan(value any) bool {
	data, ok := appendText(c.spans.Data, value)
	c.batch.Bytes += int64(len(data) - len(c.spans.Data))
	c.spans.SetAppended(c.row, data)
	return ok
}

func appendText(to []byte, value any) (_ []byte, ok bool) {
	switch value := value.(type) {
	case []byte:
		return append(to, value...), true
	case string:
		return append(to, value...), true
	case bool:
		return strconv.AppendBool(to, value), true
	case uint64:
		return strconv.AppendUint(to, value, 10), true
	case float32:
		return strconv.AppendFloat(to, float64(value), 'g', -1, 32), true
	case float64:
		return strconv.AppendFloat(to, value, 'g', -1, 64), true
	case time.Time:
		return value.AppendFormat(to, timeLayout), true
	}
	n, ok := asInteger(value)
	return strconv.AppendInt(to, n, 10), ok
}

// checkText looks at each value only if their bytes together are not valid, or a character
// lies across two values.
func (c *cell) checkText() {
	valid := utf8.Valid(c.vector.Data)
	for row := range c.vector.Present {
		text := c.vector.Bytes(row)
		valid = valid && (len(text) == 0 || utf8.RuneStart(text[0]))
	}
	if valid {
		return
	}
	for row := range c.vector.Present {
		if text := c.vector.Bytes(row); !utf8.Valid(text) {
			c.fault(row, string(text), "is not valid text; read the column as binary")
		}
	}
}

func asInteger(value any) (int64, bool) {
	switch value := value.(type) {
	case int64:
		return value, true
	case int, int8, int16, int32:
		return reflect.ValueOf(value).Int(), true
	case uint8, uint16, uint32:
		return int64(reflect.ValueOf(value).Uint()), true
	}
	return 0, false
}

func (c *cell) setInteger(value any) bool {
	n, ok := asInteger(value)
	c.vector.Ints[c.row] = n
	if c.column.Type.Kind == column.Int && n != int64(int32(n)) {
		c.fault(c.row, strconv.FormatInt(n, 10), "is too large for an int")
	}
	return ok
}

func asFloat(value any) (float64, bool) {
	if single, ok := value.(float32); ok {
		return float64(single), true
	}
	double, ok := value.(float64)
	return double, ok
}

func (c *cell) setFloat(value any) bool {
	f, ok := asFloat(value)
	if c.column.Type.Kind == column.Float {
		// A driver that parses "0.1" gives the nearest double, not the float.
		f = float64(float32(f))
	}
	c.vector.Floats[c.row] = f
	return ok
}

// setTime reads the clock as it stands, whatever zone the driver gave it,
// unless the type has a zone.
func (c *cell) setTime(value any) bool {
	t, ok := value.(time.Time)
	seconds, kind := t.Unix(), c.column.Type.Kind
	if kind != column.TimestampTZ {
		_, offset := t.Zone()
		seconds += int64(offset)
	}
	micros := seconds*column.MicrosPerSecond + int64(t.Nanosecond()/1000)
	days, timeOfDay := column.SplitTimestamp(micros)
	switch {
	case t.Nanosecond()%1000 != 0:
		c.fault(c.row, t.Format(timeLayout), "has more than 6 digits after the second; round it or cast it to text in a query")
	case kind == column.Date && timeOfDay != 0:
		c.fault(c.row, t.Format(timeLayout), "has a time of day, which a date cannot hold")
	case kind == column.Date:
		c.vector.Ints[c.row] = days
	case kind == column.Time:
		c.vector.Ints[c.row] = timeOfDay
	default:
		c.vector.Ints[c.row] = micros
	}
	return ok
}
