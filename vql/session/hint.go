package session

import "github.com/vqload/vqload/worker"

// withHint words an error's hints for VQL.
func withHint(err error) error { return worker.InVQL(err) }
