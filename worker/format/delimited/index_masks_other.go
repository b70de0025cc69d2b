//go:build !amd64

package delimited

func nativeRoutines() routines { return portable }
