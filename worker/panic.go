package worker

import (
	"fmt"
	"runtime/debug"
)

// Safely turns a panic of do into an error, so that it fails one load and not
// the whole server. Every goroutine that works on rows runs within it.
func Safely(do func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = &Error{
				Code: CodeInternal, Err: fmt.Errorf("vqload has a fault; please report it with this text: %v\n%s",
					cause, debug.Stack())}
		}
	}()
	return do()
}
