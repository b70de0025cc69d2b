package storage

import (
	"fmt"
	"runtime/debug"
)

// Safely turns a panic into an error. On a goroutine of its own, a client that
// panics over a strange reply would otherwise end the whole process.
func Safely(request func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the store's client has a fault; please report it with this text: %v\n%s", cause, debug.Stack())
		}
	}()
	return request()
}
