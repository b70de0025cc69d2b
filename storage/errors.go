package storage

import "errors"

var (
	// ErrChanged means that a file was rewritten since it was described.
	ErrChanged = errors.New("the file changed while it was being read; wait until it is complete and run the load again")
	// ErrBeingWritten means that another program has a file open for writing.
	ErrBeingWritten = errors.New("another program is still writing the file; wait until it has closed it, and run the load again")
	// ErrIsFolder means that a folder stands where a file is needed.
	ErrIsFolder = errors.New("it is a folder, not a file")
	// ErrFinished means that a Writer was used after Commit or Abort.
	ErrFinished = errors.New("the file was already committed or aborted")
)
