package query_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAQueryBindsOnTypesThatHoldForTheWholeFile(t *testing.T) {
	if testing.Short() {
		t.Skip("takes a second or more")
	}
	f := newFixture(t)
	f.file("late", "", "k\n"+strings.Repeat("1234567\n", 300_000)+"abc\n")
	for _, condition := range []string{"k = 'abc'", "k IN ('abc')", "k LIKE 'a%'", "UPPER(k) = 'ABC'"} {
		require.Equal(t, []string{"abc"}, f.run("SELECT k FROM late WHERE "+condition).rows, condition)
	}
	_, err := f.try("SELECT * FROM customers WHERE id = 'abc'")
	require.ErrorContains(t, err, "is not a whole number")
}

func TestIsNullTakesADecimalOfAnySize(t *testing.T) {
	const long = "1.000000000000000000000000001"
	f := newFixture(t)
	f.file("d", "(id:int, x:decimal)", "id,x\n1,"+long+"\n2,\n")
	require.Equal(t, []string{long}, f.run("SELECT x FROM d WHERE x IS NOT NULL ORDER BY id").rows)
}

func TestADecimalComparesWithAConstantOfManyPlaces(t *testing.T) {
	f := newFixture(t)
	f.file("d", "(x:decimal(5,2))", "x\n-1.00\n0.00\n1.00\n100.00\n")
	places := strings.NewReplacer("~", strings.Repeat("0", 35))
	for condition, want := range map[string]string{
		"x > 1.~1": "100.00", "x >= 1.~0": "1.00 100.00", "x = 1.~1": "", "1.~1 > x": "-1.00 0.00 1.00", "x <= -0.~1": "-1.00",
		"x IN (1.~0, 0.~1)": "1.00", "x BETWEEN -1.~1 AND 0.~1": "-1.00 0.00", "CAST(x AS bigint) > 0.~1": "1.00 100.00",
	} {
		require.Equal(t, want, strings.Join(f.run("SELECT x FROM d WHERE "+places.Replace(condition)+" ORDER BY x").rows, " "), condition)
	}
}
