package postgresql

import (
	"encoding/json"
	"testing"

	"github.com/jackc/pgx/v5/pgtype"
	"github.com/stretchr/testify/require"
)

// FuzzArrays has the driver's own parser read each literal, and turns it back into JSON.
func FuzzArrays(f *testing.F) {
	for _, seed := range []string{`[]`, `["a","b c",null,"NULL","","\"\\{},"]`, `[["a"],[null]]`,
		`[["a"],"b"]`, `[[]]`, `["\u00a0"] x`, `{"a`} {
		f.Add(seed)
	}
	texts := sqlType{form: array, delimiter: ",", parts: []*sqlType{{oid: pgtype.TextOID}}}
	f.Fuzz(func(t *testing.T, text string) {
		texts.appendJSON(nil, []byte(text))
		w := literalWriter{delimiter: ","}
		if !isJSONArray([]byte(text)) || w.write(nil, []byte(text)) != nil {
			return
		}
		require.True(t, json.Valid([]byte(text)))
		var parsed pgtype.Array[*string]
		require.NoError(t, pgtype.NewMap().Scan(pgtype.TextArrayOID, pgtype.TextFormatCode, w.to, &parsed), "%s", w.to)
		back := texts.appendJSON(nil, w.to)
		require.True(t, json.Valid(back), "%s", back)
		var flat []*string
		var square [][]*string
		switch {
		case json.Unmarshal([]byte(text), &flat) == nil:
			require.Equal(t, flat, append(flat[:0:0], parsed.Elements...))
			require.JSONEq(t, text, string(back))
		case json.Unmarshal([]byte(text), &square) == nil:
			require.JSONEq(t, text, string(back))
		}
	})
}
