package pipeline_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/worker/pipeline"
	"github.com/vqload/vqload/worker/workertest"
)

const chosenFrom = `id long, "Unit Price" double, "known as" text, "sold as is" boolean, "a,b" text`

func TestChoosingColumns(t *testing.T) {
	schema := workertest.Schema(t, chosenFrom)
	for list, want := range map[string][]pipeline.Pick{
		`unit_price as price, ID`:          {{From: 1, Name: "price"}, {From: 0, Name: "id"}},
		`"a,b" AS "x ""y"""`:               {{From: 4, Name: `x "y"`}},
		`sold as is, known as AS nickname`: {{From: 3, Name: "sold as is"}, {From: 2, Name: "nickname"}},
		`id, id AS copy`:                   {{From: 0, Name: "id"}, {From: 0, Name: "copy"}},
	} {
		picks, err := pipeline.Choose(schema, list, "")
		require.NoError(t, err, list)
		require.Equal(t, want, picks, list)
	}
	_, err := pipeline.Choose(schema, "id, unit price AS id", "")
	require.ErrorContains(t, err, "two columns would be named id")
	_, err = pipeline.Choose(schema, "id", "id")
	require.ErrorContains(t, err, "no column is left")
}

func FuzzChoose(f *testing.F) {
	f.Add(`"a,b" AS c, id`, `"Unit Price"`)
	schema := workertest.Schema(f, chosenFrom)
	f.Fuzz(func(t *testing.T, columns, excluded string) {
		picks, err := pipeline.Choose(schema, columns, excluded)
		require.Equal(t, err == nil, len(picks) > 0)
		for _, pick := range picks {
			require.Less(t, pick.From, len(schema))
			require.NotEmpty(t, pick.Name)
		}
	})
}
