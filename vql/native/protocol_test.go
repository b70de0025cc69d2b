package native

import (
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/worker"
)

func TestAnErrorKeepsItsFieldsOnTheClient(t *testing.T) {
	sent := &worker.Error{
		Code: worker.CodeUnavailable, Place: "a.csv, line 2", Err: errors.New("the cause"), Retryable: true,
		Hint: worker.Hint{CommandLine: "a flag", VQL: "a key"},
	}
	var wire bytes.Buffer
	require.NoError(t, gob.NewEncoder(&wire).Encode(failureOf(fmt.Errorf("load: %w", sent))))
	received := &failure{}
	require.NoError(t, gob.NewDecoder(&wire).Decode(received))
	require.EqualError(t, received, "load: a.csv, line 2: the cause; a flag")
	got, _ := errors.AsType[*worker.Error](received)
	require.Equal(t, sent, got)
}
