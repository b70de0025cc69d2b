package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
)

// TableError refuses a folder whose files are not simply its rows.
type TableError struct {
	// Folder is a URI, and Format is such as "Delta Lake".
	Folder, Format string
}

func (e *TableError) Error() string {
	return fmt.Sprintf("%s is a table in the format %s, where metadata says which files and rows count", e.Folder, e.Format)
}

// ErrUnfinished is wrapped by the refusal of a folder that a job has begun to fill.
var ErrUnfinished = errors.New("is being written, or its writer failed")

// ErrPublishing is the ErrUnfinished of a folder into which a load is moving its files.
var ErrPublishing = fmt.Errorf("%w: a load has begun to publish into it; wait for that load, or run it again with its execution ID", ErrUnfinished)

// The names that tell what a folder is.
const (
	deltaLog      = "_delta_log"
	hudiTimeline  = ".hoodie"
	hudiPartition = ".hoodie_partition_metadata"
	streamLog     = "_spark_metadata"
	icebergFolder = "metadata"
	jobAttempts   = "_temporary"
	jobSuccess    = "_SUCCESS"
)

var tableLogs = []struct{ name, format string }{
	{deltaLog, "Delta Lake"}, {hudiTimeline, "Apache Hudi"}, {hudiPartition, "Apache Hudi"}, {streamLog, "Spark Structured Streaming"},
}

// acidFolder demands the padding of Hive's write IDs, which a date does not have.
var acidFolder = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(base|(delete_)?delta_0\d{6})_0\d{6}(_v?\d+)*$`)
})

// marks holds the paths of the telling names that a listing came across.
type marks map[string]bool

// note takes a file or a folder below base.
func (m marks) note(base, below string) {
	for ; len(below) > len(base); below = path.Dir(below) {
		switch name := path.Base(below); {
		case strings.HasPrefix(name, hudiPartition):
			// Its extension is that of the table's files.
			m[path.Join(path.Dir(below), hudiPartition)] = true
		case isHidden(name), name == icebergFolder:
			m[below] = true
		}
	}
}

// RefuseTables fails for files whose rows cannot be known without a table's
// metadata, and for the output of a job that has not ended. A file that was
// named by itself is just a file.
func (l Listing) RefuseTables(ctx context.Context) error {
	if l.match == nil {
		return nil
	}
	for mark := range l.marks {
		folder := l.At.At(path.Dir(mark))
		// While a load moves its files in, both old and new ones are there.
		if IsClaim(mark) && strings.HasPrefix(mark, SiblingPrefix(InnerLock(folder.Path))) && l.hasFilesIn(folder) {
			return fmt.Errorf("%s %w", folder.URI(), ErrPublishing)
		}
	}
	paths := make([]string, len(l.Files))
	for i, file := range l.Files {
		paths[i] = file.Path
	}
	return survey{at: l.At, listed: l.match.base(), marks: l.marks}.refuseTables(ctx, paths)
}

func (l Listing) hasFilesIn(folder Location) bool {
	return slices.ContainsFunc(l.Files, func(file File) bool { return folder.Holds(file.Location) })
}

// InnerLock is the path to lock for a folder, where nothing is to be made beside it.
func InnerLock(folder string) string { return path.Join(folder, "_lock") }

// RefuseTableFile is Listing.RefuseTables for a file that is about to be written.
func RefuseTableFile(ctx context.Context, file Location) error {
	return survey{at: file, listed: file.Path}.refuseTables(ctx, []string{file.Path})
}

// ListPlainFolder is Store.List for a folder that is to get Parquet files. It
// refuses what Listing.RefuseTables does.
func ListPlainFolder(ctx context.Context, folder Location) ([]Entry, error) {
	s := survey{at: folder, listed: folder.Path, marks: marks{}}
	entries, err := walk(ctx, folder, func(below string) bool {
		s.marks.note(folder.Path, below)
		return true
	})
	if err != nil {
		return nil, err
	}
	paths := []string{folder.Join("new.parquet").Path}
	for _, entry := range entries {
		paths = append(paths, entry.Path)
	}
	return entries, s.refuseTables(ctx, paths)
}

// survey looks at the folders that lead to some files.
type survey struct {
	at Location
	// listed is the path at and below which marks is complete.
	listed string
	marks  marks
}

// refuseTables makes its requests at once.
func (s survey) refuseTables(ctx context.Context, files []string) error {
	looks := s.looks(files)
	if resolved := s.at.At(s.listed).WithoutLinks().Path; resolved != s.listed {
		moved := make([]string, len(files))
		for i, file := range files {
			moved[i] = path.Join(resolved, strings.TrimPrefix(file, s.listed))
		}
		looks = append(looks, survey{at: s.at, listed: resolved}.looks(moved)...)
	}
	var group errgroup.Group
	group.SetLimit(8)
	refusals := make([]error, len(looks))
	for i, look := range looks {
		group.Go(func() error {
			refusals[i] = Safely(func() error { return look(ctx) })
			return nil
		})
	}
	return cmp.Or(group.Wait(), cmp.Or(refusals...))
}

// look returns a refusal, or nil.
type look func(context.Context) error

func refusal(err error) look { return func(context.Context) error { return err } }

// looks goes up from each file, as far as a hidden name, which no table would read.
func (s survey) looks(files []string) (looks []look) {
	type visit struct {
		folder   string
		columnar bool
	}
	seen := map[visit]bool{}
	for _, file := range files {
		columnar := slices.Contains([]string{".parquet", ".orc", ".avro"}, path.Ext(file))
		for child := file; child != path.Dir(child) && !isHidden(path.Base(child)); child = path.Dir(child) {
			folder := path.Dir(child)
			if seen[visit{folder, columnar}] {
				break
			}
			seen[visit{folder, columnar}] = true
			if columnar {
				looks = append(looks, s.looksForLog(folder, path.Base(child), child == file)...)
			}
			if acidFolder().MatchString(path.Base(folder)) {
				looks = append(looks, refusal(s.table(path.Dir(folder), "Hive ACID")))
			}
			if s.marks[path.Join(folder, jobAttempts)] && !s.marks[path.Join(folder, jobSuccess)] {
				looks = append(looks, refusal(fmt.Errorf("%s %w: it has %s and no %s; wait for the job, or run it again",
					s.at.At(folder).URI(), ErrUnfinished, jobAttempts, jobSuccess)))
			}
		}
	}
	return looks
}

func (s survey) table(folder, format string) error { return &TableError{s.at.At(folder).URI(), format} }

// looksForLog finds a table's metadata in a folder. Above what was listed that
// takes requests, so a remote folder is asked only where a table could have such a child.
func (s survey) looksForLog(folder, child string, childIsFile bool) (looks []look) {
	unlisted := len(folder) < len(s.listed)
	for _, log := range tableLogs {
		mark := path.Join(folder, log.name)
		likely := (log.name == deltaLog || log.name == hudiTimeline) && (childIsFile || strings.Contains(child, "="))
		switch {
		case s.marks[mark]:
			looks = append(looks, refusal(s.table(folder, log.format)))
		case unlisted && (likely || s.at.IsLocal()):
			looks = append(looks, func(ctx context.Context) error {
				if _, err := s.at.Store.Stat(ctx, mark); err != nil {
					return unlessHidden(err)
				}
				return s.table(folder, log.format)
			})
		}
	}
	if s.marks[path.Join(folder, icebergFolder)] || unlisted && child == "data" {
		looks = append(looks, func(ctx context.Context) error { return s.refuseIceberg(ctx, folder) })
	}
	return looks
}

func (s survey) refuseIceberg(ctx context.Context, folder string) error {
	metadata := s.at.At(path.Join(folder, icebergFolder))
	entries, err := walk(ctx, metadata, func(below string) bool { return strings.Contains(path.Base(below), ".metadata.json") })
	if len(entries) > 0 {
		return s.table(folder, "Apache Iceberg")
	}
	return unlessHidden(err)
}

// unlessHidden forgives what is missing, and what this user may not look at.
func unlessHidden(err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
		return nil
	}
	return err
}
