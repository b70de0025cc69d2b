package api

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"reflect"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/vql/exec"
	"github.com/vqload/vqload/worker"
)

func TestAnErrorKeepsItsFieldsOnTheClient(t *testing.T) {
	sent := &worker.Error{
		Code: worker.CodeUnavailable, Place: "a.csv, line 2", Err: errors.New("the cause"), Retryable: true,
		Hint: worker.Hint{CommandLine: "a flag", VQL: "a key"},
	}
	text, err := json.Marshal(NewError(fmt.Errorf("load: %w", sent)))
	require.NoError(t, err)
	received := &Error{}
	require.NoError(t, json.Unmarshal(text, received))
	require.EqualError(t, received, "load: a.csv, line 2: the cause; a flag")
	got, _ := errors.AsType[*worker.Error](received)
	require.Equal(t, sent, got)
}

func TestEveryFieldOfALoadCrossesByteForByte(t *testing.T) {
	sent := exec.Transfer{Key: []string{"a", "b,c"}, Set: map[string]string{"delimiter": "=\xfe", "quote": ""}}
	for field, value := range reflect.ValueOf(&sent).Elem().Fields() {
		if value.Kind() == reflect.String {
			value.SetString(field.Name + " caf\xe9 &%+;")
		}
		require.True(t, !value.IsZero() || field.Tag.Get("json") == "-", "give %s a value here, and a place in the form", field.Name)
	}
	form, err := url.ParseQuery(EncodeTransfer(sent).Encode())
	require.NoError(t, err)
	received, err := DecodeTransfer(form)
	require.NoError(t, err)
	require.Equal(t, sent, received)

	form.Set("sheet", "1")
	_, err = DecodeTransfer(form)
	require.ErrorContains(t, err, `no field "sheet"`)
}
