package statetest

import (
	"maps"

	"github.com/stretchr/testify/require"
)

func (s subject) properties() {
	writer, reader := s.store.Properties(), s.other.Properties()
	want := map[string]string{"a.b": "${c}", "c": "é=\\:\n#", "empty": ""}
	s.ok(writer.Update(func(values map[string]string) error {
		maps.Copy(values, want)
		return nil
	}))
	require.Equal(s, want, must(reader.Read()))

	require.ErrorIs(s, writer.Update(func(values map[string]string) error {
		clear(values)
		return errUndo
	}), errUndo)
	clear(must(reader.Read()))
	require.Equal(s, want, must(reader.Read()))

	s.ok(writer.Update(func(values map[string]string) error {
		delete(values, "a.b")
		values["c"] = "changed"
		return nil
	}))
	require.Equal(s, map[string]string{"c": "changed", "empty": ""}, must(reader.Read()))
	require.NotEmpty(s, reader.Location())
}
