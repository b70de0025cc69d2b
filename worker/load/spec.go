package load

import (
	"context"
	"io"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/worker/history"
	"github.com/vqload/vqload/worker/pipeline"
)

// Spec describes a load.
type Spec struct {
	// Operation is one upper-case word, such as LOAD, INSERT, REFRESH or CACHE.
	Operation string
	// User and Trigger are for the history.
	User, Trigger string
	// From says what is loaded, without secrets, such as a path or a query. A
	// rerun under the same execution ID must say the same.
	From string
	// Open opens the source, once the target is this load's alone. The load closes it.
	Open func(ctx context.Context) (pipeline.Source, error)
	Into Destination
	Mode pipeline.Mode
	// Supersedes says that the new table will take the place of another, as a cache's does.
	Supersedes bool
	// Key is as in pipeline.Request.
	Key []string
	// Overrides are the statement's property values.
	Overrides map[string]string
	// Ledger, if any, is shared with the loads that Open starts. Feeds is true of those.
	Ledger *pipeline.Ledger
	Feeds  bool
	// ByFlags says that the user describes loads with flags, and not in VQL.
	ByFlags bool
	// Sign, if set, notes in the record whose load it is. It is called as the load starts, and again as it ends.
	Sign func(*history.Record)
	// Observer is optional.
	Observer Observer
}

// Destination is a table when Connection is set, standard output when Out is,
// and else the file or folder at URI.
type Destination struct {
	Connection *Connection
	Table      adapters.TableName
	Out        io.Writer
	URI        string
	Hadoop     map[string]string
	// Label is what people know the target as, when its own name is generated.
	Label string
}

// Observer follows a load. Notice may be called from any goroutine.
type Observer interface {
	// Started gives the load's execution ID, and progress that may be polled
	// until Runtime.Run returns.
	Started(id string, progress *pipeline.Progress)
	Notice(text string)
}

type unobserved struct{}

func (unobserved) Started(string, *pipeline.Progress) {}
func (unobserved) Notice(string)                      {}
