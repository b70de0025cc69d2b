package load

import (
	"cmp"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/history"
)

func (j *job) idTemplate() string {
	settings := j.execution.Request.Settings
	return cmp.Or(properties.ExecutionID.Of(settings), properties.ExecutionIDTemplate.Of(settings))
}

// isRerunnable reports whether the ID is one that a user could give again.
func (j *job) isRerunnable() bool { return !history.IsTemplate(j.idTemplate()) }

// name gives the load its execution ID, which is also part of file names.
func (j *job) name() error {
	now := strings.Replace(time.Now().UTC().Format("20060102-150405.000000"), ".", "-", 1)
	id := strings.NewReplacer("{operation}", j.Operation, "{time}", now, "{pid}", strconv.Itoa(os.Getpid())).Replace(j.idTemplate())
	unfit := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_-.:+@", r)
	}
	if len(id) > 200 || strings.ContainsFunc(id, unfit) || strings.HasPrefix(id, ".") {
		return worker.Misuse("%q is not an execution ID; "+
			"use up to 200 letters, digits and _-.:+@, with {operation}, {time} or {pid} if you like", id)
	}
	j.record.ID = id
	return nil
}

// generatedID matches the IDs that the queue gives to loads that came without one.
var generatedID = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^[A-Z]+_\d{8}-\d{6}-[a-z0-9]{8}$`)
})
