package exec

import (
	"encoding/base64"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/vql/syntax"
)

// A statement that is sent again must match the job that an earlier release has queued for it.
func TestALoadKeepsTheDigestThatWasStored(t *testing.T) {
	s := &Session{login: login{database: "admin"}}
	for _, c := range []struct{ text, digest string }{
		{"INSERT INTO t (n) VALUES (1+1)", "LR/MzzZ0GpX0NQ9BiRPHPWrkKpZVZxet40xQiOLc3dA="},
		{"INSERT INTO t ON DUPLICATE KEY (n) UPDATE SELECT * FROM v", "1fqLXkwSDxX4DNe0IEgTxgoOViNLCpgxQ64N3vLy7Qk="},
		{"REFRESH v", "HpFFH24m5v70Fz2LvoFcnVF1Ri9DGZJJkRAoMAM5yP0="},
		{"SELECT * FROM v CONTEXT ('cache_preload' = 'true')", "6/Wmqf+Aq2LpuvzpwgvREWf0MuaggVDgibI0EJ875HY="},
		{"CREATE OR REPLACE REMOTE TABLE u INTO embedded AS SELECT * FROM v", "sLVW7eF5p6T5Owj1PB2N9yCh1AK9n4PeRGg7nl/v07U="},
		{"CREATE OR REPLACE SUMMARY VIEW w INTO embedded AS SELECT * FROM v", "dcdfN+d7y979kRJDY3q5WJs9glufcTtBJiE7hBLC2tk="},
	} {
		statement, err := syntax.Parse(c.text)
		require.NoError(t, err)
		digest, err := digestOf(identityOf(&request{Session: s, command: commandFor(s, statement)})...)
		require.NoError(t, err)
		require.Equal(t, c.digest, base64.StdEncoding.EncodeToString(digest), c.text)
	}
}
