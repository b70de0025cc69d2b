package local

import (
	"errors"
	"io/fs"
	"os"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

func renameExclusive(from, to string) error {
	err := unix.Renameat2(unix.AT_FDCWD, from, unix.AT_FDCWD, to, unix.RENAME_NOREPLACE)
	if errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOSYS) { // NFS, among others, lacks the flag.
		return renameByLink(from, to)
	}
	return err
}

// startWriteback has the disk begin on what was written, without waiting for
// it, so that little is left for the flush in Commit.
func startWriteback(file *os.File, offset, length int64) {
	_ = unix.SyncFileRange(int(file.Fd()), offset, length, unix.SYNC_FILE_RANGE_WRITE) // That flush reports any failure.
}

func inodeVersion(info fs.FileInfo) string {
	status := info.Sys().(*syscall.Stat_t)
	return " " + strconv.FormatUint(status.Ino, 10) + " " + strconv.FormatInt(status.Ctim.Nano(), 10)
}

// isClosed is writersOf in three system calls, for the usual answer. A folder may have thousands of files.
func isClosed(path string) bool {
	descriptor, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return false
	}
	_, err = unix.FcntlInt(uintptr(descriptor), unix.F_SETLEASE, unix.F_RDLCK)
	return errors.Join(err, unix.Close(descriptor)) == nil
}

// writersOf asks for a read lease, which Linux refuses while any program has the
// file open for writing. Only the file's owner and root may ask.
func writersOf(file *os.File) writers {
	var system unix.Statfs_t
	if unix.Fstatfs(int(file.Fd()), &system) != nil {
		return unknownWriters
	}
	switch uint32(system.Type) {
	case unix.NFS_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC:
		// These refuse a lease for reasons of their own.
		return unknownWriters
	}
	_, err := unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_RDLCK)
	switch {
	case errors.Is(err, unix.EAGAIN):
		return someWriters
	case err != nil:
		return unknownWriters
	}
	_, _ = unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_UNLCK) // Closing the file would end it too.
	return noWriters
}
