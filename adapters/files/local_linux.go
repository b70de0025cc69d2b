package files

import (
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/vqload/vqload/storage"
)

// isSwappable reports whether a folder can be renamed away: it is no mount
// point, this user's own and not the working folder, in a writable parent.
func isSwappable(folder string) bool {
	var own, parent unix.Stat_t
	if unix.Stat(folder, &own) != nil {
		return true
	}
	working, _ := os.Getwd()
	return unix.Stat(filepath.Dir(folder), &parent) == nil && own.Dev == parent.Dev && own.Ino != parent.Ino &&
		int(own.Uid) == os.Geteuid() && storage.Location{Path: working}.WithoutLinks().Path != folder &&
		unix.Access(filepath.Dir(folder), unix.W_OK) == nil
}

// exchange swaps two folders in one step, where the file system can. The new
// one takes over the old one's group and permissions first.
func exchange(fresh, old string) bool {
	var was unix.Stat_t
	if unix.Stat(old, &was) == nil {
		_ = unix.Chown(fresh, -1, int(was.Gid))
		_ = unix.Chmod(fresh, was.Mode&0o7777)
	}
	if unix.Renameat2(unix.AT_FDCWD, fresh, unix.AT_FDCWD, old, unix.RENAME_EXCHANGE) != nil {
		return false
	}
	if parent, err := os.Open(filepath.Dir(old)); err == nil {
		defer parent.Close()
		_ = parent.Sync()
	}
	return true
}
