package privacy_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/vql/auth"
	"github.com/vqload/vqload/vql/exec/privacy"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/history"
	"github.com/vqload/vqload/worker/pipeline"
)

const secret = "salary 9000"

// watched is a Guard with what it has told the user and logged.
type watched struct {
	privacy.Guard
	told, logged []string
}

func newGuard(hidden, opened bool) *watched {
	w := &watched{}
	w.Tell = func(text string) { w.told = append(w.told, text) }
	w.Log = func(text string) { w.logged = append(w.logged, text) }
	if hidden {
		w.NoteHidden()
	}
	if opened {
		w.NoteOpened()
	}
	return w
}

func finding(d privacy.Diagnosis) func() privacy.Diagnosis {
	return func() privacy.Diagnosis { return d }
}

func TestNoticesPassUntilHiddenDataIsOpened(t *testing.T) {
	for _, g := range []*watched{newGuard(false, false), newGuard(true, false), newGuard(false, true)} {
		g.Notice(secret)
		g.NoticeInstead("a gist")
		require.Equal(t, []string{secret}, g.told)
	}
	g := newGuard(true, true)
	g.Notice(secret)
	g.NoticeInstead("a gist")
	require.Equal(t, []string{secret}, g.logged)
	require.Len(t, g.told, 1)
	require.Contains(t, g.told[0], "a gist; the details are withheld")
}

func TestWhichErrorIsShown(t *testing.T) {
	failure, mistake := errors.New(secret), errors.New("there is no column x")
	denial := fmt.Errorf("%w: ask for READ", auth.ErrDenied)
	sound, unknown := finding(privacy.Diagnosis{IsSound: true}), finding(privacy.Diagnosis{})

	require.NoError(t, newGuard(true, true).Error(nil, unknown))
	require.Equal(t, failure, newGuard(false, true).Error(failure, unknown))
	require.Equal(t, failure, newGuard(true, false).Error(failure, sound))
	require.Equal(t, denial, newGuard(true, true).Error(denial, unknown))
	require.Equal(t, mistake, newGuard(true, true).Error(failure, finding(privacy.Diagnosis{Mistake: mistake})))
	require.NotContains(t, newGuard(true, true).Error(failure, sound).Error(), secret)
	// With no data source opened, an error may still quote a hidden view's definition.
	require.NotContains(t, newGuard(true, false).Error(failure, unknown).Error(), secret)
}

func TestAWithheldErrorKeepsOnlyItsKind(t *testing.T) {
	for want, cause := range map[string]error{
		"the statement was cancelled":      fmt.Errorf("%s: %w", secret, context.Canceled),
		pipeline.ErrOutcomeUnknown.Error(): fmt.Errorf("%s: %w", secret, pipeline.ErrOutcomeUnknown),
		string(worker.CodeLimit):           worker.Errorf(worker.CodeLimit, secret),
	} {
		g := newGuard(true, true)
		err := g.Error(cause, finding(privacy.Diagnosis{}))
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), secret)
		require.ErrorIs(t, err, cause)
		require.NoError(t, errors.Unwrap(err))
		require.Equal(t, []string{cause.Error()}, g.logged)
	}
}

func TestAFailureAfterPublishingSaysThatTheRowsAreLoaded(t *testing.T) {
	g := newGuard(true, true)
	g.Ended(history.Record{Trace: pipeline.Trace{Published: true}})
	err := g.Error(errors.New(secret), finding(privacy.Diagnosis{Mistake: errors.New("a mistake")}))
	require.ErrorContains(t, err, "must not be loaded again")
}

func TestARedactedRecordHasNoValues(t *testing.T) {
	load := history.Record{
		ID: "l1", Source: secret, Place: secret, Error: secret, Statements: []string{secret}, Rejects: []string{secret},
		Trace: pipeline.Trace{RejectFile: secret},
	}
	require.Equal(t, "l1", privacy.Redact(load).ID)
	require.NotContains(t, fmt.Sprintf("%+v", privacy.Redact(load)), secret)
	load.ErrorIsOpen = true
	require.Equal(t, secret, privacy.Redact(load).Error)
}

func TestAScriptIsWithheldOnceAViewIsHidden(t *testing.T) {
	var administrator *privacy.Guard
	require.Equal(t, []string{secret}, administrator.Script([]string{secret}))
	require.Equal(t, []string{secret}, newGuard(false, true).Script([]string{secret}))
	require.NotContains(t, newGuard(true, false).Script([]string{secret}), secret)
}
