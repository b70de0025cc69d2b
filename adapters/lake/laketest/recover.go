package laketest

import (
	"fmt"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/worker/pipeline"
)

// Recovery is a receipt that a killed load left, and what comes of it.
type Recovery struct {
	Name    string
	Receipt string
	// Answers are as in Server.
	Answers map[string]string
	Want    pipeline.Outcome
	// Repairs are the statements that the recovery must send, apart from its queries.
	Repairs []string
}

// Recover checks the recoveries. Each Receipt is as releases without receipt
// versions stored it, and is also tried as version 1 of this kind.
func Recover(t *testing.T, adapter adapters.Adapter, imitate Imitation, kind string, recoveries []Recovery) {
	isQuery := regexp.MustCompile(`^(SELECT|SHOW|DESCRIBE) `).MatchString
	for _, r := range recoveries {
		t.Run(r.Name, func(t *testing.T) {
			server := imitate(t, Case{})
			server.Answers = r.Answers
			target := server.Open(t, adapter).Table(adapters.TableName{Name: "t"})
			const versioned = `{"kind":%q,"version":%d,"data":%s}`
			for _, receipt := range []string{r.Receipt, fmt.Sprintf(versioned, kind, 1, r.Receipt)} {
				outcome, err := target.Recover(t.Context(), receipt)
				require.NoError(t, err, receipt)
				require.Equal(t, r.Want, outcome, receipt)
				repairs := slices.DeleteFunc(server.Statements(), isQuery)
				require.Equal(t, server.text(r.Repairs), server.text(repairs), receipt)
			}
			_, err := target.Recover(t.Context(), fmt.Sprintf(versioned, kind, 2, r.Receipt))
			require.ErrorContains(t, err, "has version 2")
		})
	}
}
