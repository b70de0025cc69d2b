package jobs

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/history"
)

// Queued is the status of a job that waits for its turn, or for a restart.
const Queued history.Status = "queued"

// Task is a statement to run for a user.
type Task struct {
	// UserID is 0 for the owner of the home folder.
	UserID int64  `json:"userId"`
	User   string `json:"user"`
	// Sealed is the statement, encrypted. Shown is its text without secrets.
	Sealed []byte `json:"sealed,omitempty"`
	Shown  string `json:"shown"`
	// Digest identifies the load however its statement is written, and Settings
	// identifies its options. An older vqload stored neither.
	Digest    []byte `json:"digest,omitempty"`
	Settings  []byte `json:"settings,omitempty"`
	Operation string `json:"operation"`
	// Target orders jobs: those with the same one run one after the other.
	Target string `json:"target"`
}

// Job is one run of a task. Its ID is the execution ID of its load.
type Job struct {
	Task
	ID string `json:"id"`
	// Schedule names the schedule that queued it, if one did.
	Schedule  string         `json:"schedule,omitempty"`
	Status    history.Status `json:"status"`
	Error     string         `json:"error,omitempty"`
	Submitted time.Time      `json:"submitted"`
	Ended     time.Time      `json:"ended,omitzero"`
	// ErrorIsOpen is as in history.Record.
	ErrorIsOpen bool `json:"errorIsOpen,omitempty"`
	// Resumed says that it has been started before, and Crashes counts the
	// servers that died while it ran.
	Resumed bool `json:"resumed,omitempty"`
	Crashes int  `json:"crashes,omitempty"`
	// CancelledBy asks whoever runs the job to stop it.
	CancelledBy string `json:"cancelledBy,omitempty"`
}

func newJob(task Task, id string) Job {
	now := time.Now()
	if id == "" {
		id = fmt.Sprintf("%s_%s-%s", task.Operation, now.UTC().Format("20060102-150405"), strings.ToLower(rand.Text()[:8]))
	}
	return Job{Task: task, ID: id, Status: Queued, Submitted: now}
}

// IsPending reports whether the job has yet to end.
func (j *Job) IsPending() bool { return j.Status == Queued || j.Status == history.Running }

// CheckSame refuses a task under the job's ID, unless it is the same statement of the same user.
func (j *Job) CheckSame(task Task) error {
	isSame := bytes.Equal(j.Digest, task.Digest) || j.Digest == nil && j.Shown == task.Shown
	switch {
	case !isSame || j.UserID != task.UserID:
		return worker.Errorf(worker.CodeRefused, "the execution ID %s belongs to another load, which is %s", j.ID, j.Status).
			WithHint("see DESC LOAD '%s', and give this one its own ID only if it loads other rows", j.ID)
	case j.IsPending() && j.Settings != nil && !bytes.Equal(j.Settings, task.Settings):
		return worker.Errorf(worker.CodeRefused, "load %s is %s with other CONTEXT keys", j.ID, j.Status).
			WithHint("to change them, run CANCEL LOAD '%s', and send the statement again under the same ID", j.ID)
	}
	return nil
}

func (j *Job) end(status history.Status, failure string) {
	j.Status, j.Error, j.ErrorIsOpen, j.Ended, j.Sealed = status, failure, failure != "", time.Now(), nil
}

// withheld is a failure whose cause only administrators may see.
type withheld interface {
	error
	Withheld() error
}

func (j *Job) fail(err error) {
	j.end(history.Failed, err.Error())
	hidden, isHidden := errors.AsType[withheld](err)
	if isHidden {
		j.Error, j.ErrorIsOpen = hidden.Withheld().Error(), false
	}
}

func (j *Job) endAsCancelled() { j.end(history.Cancelled, j.CancelledBy+" cancelled the load") }
