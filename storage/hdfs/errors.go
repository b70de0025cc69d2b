package hdfs

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"syscall"

	"github.com/colinmarc/hdfs/v2"

	"github.com/vqload/vqload/storage"
	"github.com/vqload/vqload/storage/internal/remote"
)

// permanentError marks a failure of our own finding that no retry can mend.
type permanentError struct{ error }

func (e permanentError) Unwrap() error { return e.error }

var errErasureCoded = permanentError{
	errors.New("erasure coding is not supported; use a folder that replicates, as after hdfs ec -setPolicy -replicate"),
}

type connectError struct {
	nameNodes string
	cause     error
}

func (e connectError) Unwrap() error { return e.cause }

func (e connectError) Error() string {
	return fmt.Sprintf("cannot connect to %s; check that this is the NameNode's RPC address, that it is up, "+
		"and whether it needs Kerberos: %v", e.nameNodes, e.cause)
}

// exceptionOf returns the simple name and the first line of a server's exception.
func exceptionOf(err error) (name, message string) {
	var exception hdfs.Error
	if !errors.As(err, &exception) {
		return "", ""
	}
	class := exception.Exception()
	message, _, _ = strings.Cut(exception.Message(), "\n")
	return class[strings.LastIndexByte(class, '.')+1:], message
}

// classify takes the client's many untyped errors for network faults.
func classify(err error) remote.Fault {
	switch name, _ := exceptionOf(err); name {
	case "":
	case "IOException", "RetriableException", "StandbyException", "SafeModeException", "NotReplicatedYetException",
		"RecoveryInProgressException", "AlreadyBeingCreatedException":
		return remote.Passing
	default:
		return remote.Permanent
	}
	if errors.As(err, &connectError{}) {
		return remote.Unreachable
	}
	for _, final := range []error{
		fs.ErrNotExist, fs.ErrExist, fs.ErrPermission, fs.ErrInvalid, syscall.ENOTEMPTY, storage.ErrChanged, storage.ErrIsFolder,
	} {
		if errors.Is(err, final) {
			return remote.Permanent
		}
	}
	if errors.As(err, &permanentError{}) {
		return remote.Permanent
	}
	return remote.Passing
}

// explain says what failed and what to do. It passes nil through.
func (s *Store) explain(action, path string, err error) error {
	if err == nil {
		return nil
	}
	var plain *fs.PathError
	switch name, message := exceptionOf(err); {
	case errors.As(err, &permanentError{}):
	case name == "ParentNotDirectoryException":
		err = fmt.Errorf("%w: a part of the path is a file, not a folder", fs.ErrNotExist)
	case strings.HasSuffix(name, "QuotaExceededException"):
		err = fmt.Errorf("%s; free some space there, or have the quota raised", message)
	case name != "":
		err = fmt.Errorf("%w: %s", err, message)
	case errors.Is(err, fs.ErrPermission):
		err = fmt.Errorf("%w; give this user access, or act as another through HADOOP_USER_NAME or Kerberos", fs.ErrPermission)
	case classify(err) == remote.Permanent && errors.As(err, &plain):
		err = plain.Err
	}
	return fmt.Errorf("cannot %s %s: %w", action, s.config.Root()+path, err)
}
