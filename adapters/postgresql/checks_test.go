package postgresql

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/worker/column"
)

func passes(test column.Test, text string) (ok bool) {
	var one items
	one.add([]byte(text), 0)
	ok = true
	test(one.vector(), func(int, string) { ok = false })
	return ok
}

func TestMoneyFollowsTheServersLocale(t *testing.T) {
	for sample, texts := range map[string][2]string{
		"$1,111,111.00":            {"1|1234.5|($1,234.500)|-$0.01", "|$|1.001|1,25|1e3|1.2.3"},
		"￥1,111,111":               {"100|100.00|￥-1,234", "100.5|0.01"},
		"1.111.111,00 €":           {"1234|1,25|-1.234,50 €|1.234 €", "1.25|1.250|1.0|1,255"},
		"1.111.111 kr":             {"1234|1.234 kr", "1.234|1.0 kr|1,5"},
		"1\u202f111\u202f111,00 €": {"1\u202f234,50 €|0,5", "0,555|0.5"},
		"د.ب. 1,111,111.000":       {"1.255|د.ب. 1,234.500", "1.2555"},
	} {
		for at, list := range texts {
			for text := range strings.SplitSeq(list, "|") {
				require.Equal(t, at == 0, passes(moneyTest(sample), text), "%q where money is like %s", text, sample)
			}
		}
	}
}

func TestSpellingsOfIntervals(t *testing.T) {
	const unlimited, dayToMinute, onlyYear = -1, 0x0c08ffff, 0x0004ffff
	for _, c := range []struct {
		modifier   int32
		kept, lost string
	}{
		{unlimited, "1-2 3 4:05:06|5|1:30.5|-infinity|0.0000001 days|2 us|178000000 years|P1W|1 day, 2 hours|-1-2|-1 +2:00|-1 -2:00", "-1 2:00|1.1 years|0.5 us|0.0005 ms|0:00:00.0000001|PT1e-9S|P0001-02-03|soon|1 eon"},
		{dayToMinute, "5|1 2:30|120 seconds", "5.5|1:30.5|1 2:30:01"},
		{onlyYear, "5|1-0|24 months|1 decade", "1-2|5.5|360 days"},
	} {
		for at, list := range []string{c.kept, c.lost} {
			for text := range strings.SplitSeq(list, "|") {
				require.Equal(t, at == 0, intervalOf(c.modifier).keeps([]byte(text)), text)
			}
		}
	}
}
