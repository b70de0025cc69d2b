package sqlite

import (
	"database/sql/driver"
	"encoding/json"
	"fmt"
	"time"
)

// asJSON reads or writes a value as a column of JSON.
type asJSON struct{ value any }

func (j asJSON) Value() (driver.Value, error) {
	text, err := json.Marshal(j.value)
	return string(text), err
}

func (j asJSON) Scan(column any) error {
	switch text := column.(type) {
	case string:
		return json.Unmarshal([]byte(text), j.value)
	case []byte:
		return json.Unmarshal(text, j.value)
	}
	return fmt.Errorf("%T is not JSON", column)
}

// asTime reads a column that counts units since 1970. Zero is no time.
type asTime struct {
	value *time.Time
	unit  time.Duration
}

func (t asTime) Value() (driver.Value, error) {
	if t.value.IsZero() {
		return int64(0), nil
	}
	return t.value.UnixNano() / int64(t.unit), nil
}

func (t asTime) Scan(column any) error {
	count, isNumber := column.(int64)
	if !isNumber {
		return fmt.Errorf("%T is not a time", column)
	}
	if count != 0 {
		*t.value = time.Unix(0, count*int64(t.unit))
	}
	return nil
}
