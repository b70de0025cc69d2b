package column_test

import (
	"math/big"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/pipeline"
	"github.com/vqload/vqload/worker/workertest"
)

func castOne(t *testing.T, from, value, to string) (string, error) {
	source, err := pipeline.Declare(workertest.Source(t, "v "+from, workertest.Rows{{value}}), workertest.Schema(t, "v "+to))
	if err != nil {
		return "", err
	}
	rows, err := workertest.Read(t.Context(), source)
	if err != nil {
		return "", err
	}
	return rows[0][0], nil
}

func TestCastsKeepTheValue(t *testing.T) {
	for _, c := range [][4]string{
		{"int", "-7", "long", "-7"},
		{"long", "417", "decimal(38,20)", "417.00000000000000000000"},
		{"decimal(38,20)", "-1.50", "decimal(3,1)", "-1.5"},
		{"decimal(9,2)", "12.00", "int", "12"},
		{"decimal", "-0.00000000000000000007", "decimal(38,20)", "-0.00000000000000000007"},
		{"decimal(9,2)", "1.10", "decimal", "1.10"},
		{"double", "0.1", "decimal(5,2)", "0.10"},
		{"double", "0.1", "float", "0.1"},
		{"float", "0.5", "double", "0.5"},
		{"long", "9007199254740992", "double", "9.007199254740992e+15"},
		{"decimal", "NaN", "double", "NaN"},
		{"boolean", "true", "int", "1"},
		{"int", "0", "boolean", "false"},
		{"localdate", "1400-06-01", "timestamp", "1400-06-01 00:00:00"},
		{"timestamp", "1969-12-31 00:00:00", "localdate", "1969-12-31"},
		{"timestamptz", "2024-03-31 02:15:00+02:00", "timestamp", "2024-03-31 00:15:00"},
		{"blob", `\xc3a9`, "text", "é"},
		{"long", "12", "text(2)", "12"},
		{"text", "äöü", "text(3)", "äöü"},
		{"int", workertest.Null, "decimal(9,2)", workertest.Null},
	} {
		got, err := castOne(t, c[0], c[1], c[2])
		require.NoError(t, err, c)
		require.Equal(t, c[3], got, c)
	}
}

func TestCastsRejectAChange(t *testing.T) {
	for _, c := range [][4]string{
		{"long", "2147483648", "int", "from -2147483648 to 2147483647"},
		{"decimal(9,2)", "1.25", "long", "not a whole number"},
		{"decimal(9,3)", "1.255", "decimal(9,2)", `column v: Error processing value "1.255" as precision 9 and scale 2`},
		{"long", "9223372036854775807", "decimal(38,20)", "as precision 38 and scale 20"},
		{"decimal", "NaN", "decimal(38,20)", `Error processing value "NaN" as precision 38 and scale 20`},
		{"long", "9007199254740993", "double", "would be rounded"},
		{"double", "0.123456789", "float", "would be rounded"},
		{"int", "2", "boolean", "from 0 to 1"},
		{"timestamp", "2024-01-01 00:00:01", "localdate", "time of day"},
		{"blob", `\xff`, "text", "not UTF-8"},
		{"text", "äöüß", "text(3)", "longer than the column's 3 characters"},
		{"int", workertest.Null, "int not null", "is NULL"},
		{"localdate", "2024-01-01", "long", "a localdate cannot be loaded as a long"},
	} {
		_, err := castOne(t, c[0], c[1], c[2])
		require.ErrorContains(t, err, c[3], c)
	}
}

func TestRescaleAgreesWithBigIntegers(t *testing.T) {
	toBig := func(n column.Int128) *big.Int {
		return new(big.Int).Add(new(big.Int).Lsh(big.NewInt(n.Hi), 64), new(big.Int).SetUint64(n.Lo))
	}
	power := func(n int) *big.Int { return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(n)), nil) }
	rapid.Check(t, func(t *rapid.T) {
		n, _ := column.Int128From(rapid.Int64().Draw(t, "digits")).Rescale(rapid.IntRange(0, 19).Draw(t, "zeros"), 38)
		places, precision := rapid.IntRange(-38, 38).Draw(t, "places"), rapid.IntRange(1, 38).Draw(t, "precision")
		want, lost := new(big.Int).QuoRem(new(big.Int).Mul(toBig(n), power(max(places, 0))), power(max(-places, 0)), new(big.Int))
		got, ok := n.Rescale(places, precision)
		require.Equal(t, lost.Sign() == 0 && want.CmpAbs(power(precision)) < 0, ok)
		if ok {
			require.Equal(t, want.String(), string(column.AppendDecimal(nil, got, 0)))
		}
	})
}

func TestSchemaText(t *testing.T) {
	schema := workertest.Schema(t, `id BIGINT NOT NULL, "Unit, ""Price""" numeric( 9 , 2 ), note:text(5), at timestamp with time zone`)
	require.Equal(t, `id long not null, "Unit, ""Price""" decimal(9,2), note text(5), at timestamptz`, schema.String())
	for text, message := range map[string]string{
		"id": "needs a name and a type", "id lng": "there is no type", "a int, a int": "twice", "a decimal(2,3)": "wrong size",
	} {
		_, err := column.ParseSchema(text)
		require.ErrorContains(t, err, message)
	}
}

func TestIndexPrefersTheClosestName(t *testing.T) {
	schema := workertest.Schema(t, `id int, ID int, unit_price int`)
	require.Equal(t, 1, schema.Index("ID"))
	require.Equal(t, -1, schema.Index("Id"), "two columns fit")
	require.Equal(t, 2, schema.Index("Unit Price"))
}
