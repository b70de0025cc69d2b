package column

import (
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// textsOf lays values side by side, so that a kernel sees digits after each.
func textsOf(values ...string) *Vector {
	var v Vector
	v.Reset(Type{Kind: Text}, len(values))
	for row, value := range values {
		v.SetString(row, value)
	}
	return &v
}

// parsedTexts gives each value printed again, or "!" and the reason.
func parsedTexts(cast Cast, t Type, from *Vector) []string {
	var to Vector
	to.Reset(t, from.Len())
	results := make([]string, from.Len())
	cast(from, &to, func(row int, reason string) { results[row] = "!" + reason })
	for row := range to.Present {
		results[row] = to.Text(row)
	}
	return results
}

func TestParsersKeepOrRejectEachValue(t *testing.T) {
	for name, cases := range map[string]map[string]string{
		"int":            {"-2147483648": "-2147483648", "2147483648": "!", " +007 ": "7", "12.0": "12", "1e3": "1000", "1.5": "!", "-": "!", "1 2": "!"},
		"long":           {"-9223372036854775808": "-9223372036854775808", "9223372036854775808": "!", "18446744073709551617": "!"},
		"decimal(3,0)":   {"417": "417", "4170": "!", "-0": "0"},
		"decimal(2,2)":   {"0.5": "0.50", "-.25": "-0.25", "1.00": "!", "0.250": "0.25", "0.251": "!", "NaN": "!"},
		"decimal(38,20)": {"-0.00000000000000000007": "-0.00000000000000000007", "1000000000000000000": "!", "1e-21": "!"},
		"decimal":        {"1.50": "1.50", "1e2": "100", "nan": "NaN", "x": "!"},
		"double":         {"0.1": "0.1", "0.10000000000000001": "0.1", "9007199254740993": "!", "1e400": "!", "-inf": "-Infinity", "-0.0": "-0", "5e-324": "5e-324"},
		"float":          {"0.1": "0.1", "16777217": "!", "3.4028235e38": "3.4028235e+38"},
		"boolean":        {"TRUE": "true", "False": "false", "0": "false", "y": "true", "truee": "!", "fals": "!"},
		"localdate": {
			"0004-06-15": "0004-06-15", "1582-10-10": "1582-10-10", "12000-01-01": "12000-01-01", "0044-03-15 BC": "0044-03-15 BC", "infinity": "infinity",
			"0000-00-00": "!", "2019-00-12": "!", "1900-02-29": "!", "2024-01-01 00:00:01": "!",
		},
		"time":        {"24:00:00": "24:00:00", "9:05": "09:05:00", "12:00:00.1200000": "12:00:00.12", "12:00:00.0000001": "!", "12:60:00": "!"},
		"timestamp":   {"2024-03-31T02:15:00": "2024-03-31 02:15:00", "3000-01-01 00:00:00.000001": "3000-01-01 00:00:00.000001", "2024-03-31 02:15:00+02": "!"},
		"timestamptz": {"2024-01-01 00:15:00+05:30": "2023-12-31 18:45:00+00:00", "2024-01-01 00:00:00-19": "!"},
		"blob":        {`\x00fF`: `\x00ff`, "ab": `\x6162`, `\x0`: "!"},
	} {
		columnType, err := ParseType(name)
		require.NoError(t, err)
		for text, want := range cases {
			got := parsedTexts(parser(columnType), columnType, textsOf(text, "1234567890"))[0]
			if want == "!" {
				got = got[:1]
			}
			require.Equal(t, want, got, "%q as %s", text, name)
		}
	}
}

func randomNumber(r *rand.Rand) string {
	digits := func(most int) string { return fmt.Sprintf("%019d%019d", r.Int64(), r.Int64())[38-r.IntN(most+1):] }
	sign := "-"[:r.IntN(2)]
	f := r.Float64() * math.Pow(10, float64(r.IntN(56)-40))
	switch r.IntN(7) {
	case 0:
		return sign + digits(20)
	case 1:
		return sign + digits(5) + "." + digits(4)
	case 2:
		return sign + digits(20) + "." + digits(22)
	case 3:
		return sign + strconv.FormatFloat(f, "efg"[r.IntN(3)], -1, 32<<r.IntN(2))
	case 4:
		return sign + strconv.FormatFloat(math.Float64frombits(r.Uint64()), 'e', []int{-1, 3, 16, 17}[r.IntN(4)], 64)
	case 5:
		return strconv.FormatFloat(math.Ldexp(1+float64(r.IntN(17)-8)/(1<<53), r.IntN(80)-30), 'g', 15+r.IntN(4), 64)
	}
	return sign + strconv.FormatFloat(f, 'g', 5+r.IntN(15), 64)
}

func randomMoment(r *rand.Rand) string {
	day := fmt.Sprintf("%04d-%02d-%02d", r.IntN(10_000)>>r.IntN(14), r.IntN(14), r.IntN(33))
	clock := fmt.Sprintf("%02d:%02d:%02d", r.IntN(25), r.IntN(61), r.IntN(61)) + fmt.Sprintf(".%09d", r.IntN(1e9))[:r.IntN(10)]
	zone := fmt.Sprintf("%c%02d:%02d", "+-"[r.IntN(2)], r.IntN(20), r.IntN(62))[:3*r.IntN(3)]
	return []string{day, clock, day + " " + clock + zone, day + "T" + clock + "Z", []string{"true", "FALSE"}[r.IntN(2)]}[r.IntN(5)]
}

func TestKernelsAgreeWithTheExactParsers(t *testing.T) {
	t.Run("native", testKernels)
	defer func(native bool) { hasVectors = native }(hasVectors)
	hasVectors = false
	t.Run("portable", testKernels)
}

func testKernels(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	for _, name := range strings.Fields("int long decimal(4,4) decimal(5,2) decimal(18,6) decimal(38,0) decimal(38,20) float double boolean date time timestamp timestamptz") {
		columnType, err := ParseType(name)
		require.NoError(t, err)
		values := make([]string, 20_000)
		for i := range values {
			value := []byte(randomMoment(r))
			if columnType.Kind < Boolean {
				value = []byte(randomNumber(r))
			}
			if len(value) > 0 && r.IntN(4) == 0 {
				value[r.IntN(len(value))] = "0+-.,:/ e\x00\xB0\xFF;"[r.IntN(13)]
			}
			values[i] = string(value)
		}
		from := textsOf(values...)
		for row := range len(values) / 4 {
			if r.IntN(4) > 0 {
				from.SetNull(row)
			}
		}
		exact := parsedTexts(withKernel(nil, exactParser(columnType)), columnType, from)
		quick := parsedTexts(withKernel(kernelOf(columnType), func(_, _ *Vector, _ int) string { return "left" }), columnType, from)
		taken := 0
		for i, value := range values {
			if quick[i] == "!left" || from.IsNull(i) {
				continue
			}
			taken++
			if quick[i] != exact[i] || !ShapeOf([]byte(value)).suits(columnType.Kind) && columnType.Kind != Int && columnType.Kind != Float {
				t.Fatalf("%q as %s: the kernel gives %s, the exact parser %s, and its shape is %+v", value, name, quick[i], exact[i], ShapeOf([]byte(value)))
			}
		}
		require.Greater(t, taken, 20, name)
	}
}

func TestTheCalendarAgreesWithPackageTime(t *testing.T) {
	for days := int64(-3_000_000); days < 100_000_000; days += 1 + max(days, -days)/2000 {
		wantYear, wantMonth, wantDay := time.Unix(days*86_400, 0).UTC().Date()
		year, month, day := Civil(days)
		if year != wantYear || month != int(wantMonth) || day != wantDay || Days(year, month, day) != days || !ValidDate(year, month, day) {
			t.Fatalf("day %d is %d-%d-%d", days, year, month, day)
		}
	}
}

func TestDecimalsPrintAsPackageBigDoes(t *testing.T) {
	r := rand.New(rand.NewPCG(5, 6))
	for range 20_000 {
		value, scale := Int128{Hi: r.Int64N(5e18) >> r.IntN(128), Lo: r.Uint64() >> r.IntN(65)}, r.IntN(MaxPrecision+1)>>r.IntN(4)
		unscaled := new(big.Int).Lsh(big.NewInt(value.Hi), 64)
		unscaled.Add(unscaled, new(big.Int).SetUint64(value.Lo))
		if r.IntN(2) == 0 {
			value, unscaled = value.Neg(), unscaled.Neg(unscaled)
		}
		want := new(big.Rat).SetFrac(unscaled, new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(scale)), nil)).FloatString(scale)
		require.Equal(t, "x"+want, string(AppendDecimal([]byte("x"), value, scale)))
	}
}

func TestTimestampsPrintAsPackageTimeDoes(t *testing.T) {
	r := rand.New(rand.NewPCG(7, 8))
	for range 20_000 {
		unit := int64(powersOfTen[r.IntN(9)].Lo)
		micros := (r.Int64N(3e17) - 6e16) / unit * unit
		require.Equal(t, time.UnixMicro(micros).UTC().Format("2006-01-02 15:04:05.999999"), string(AppendTimestamp(nil, micros, "")))
	}
	require.Equal(t, "-9223372036854775808", string(AppendDecimal(nil, Int128From(math.MinInt64), 0)))
}

func TestQuickFloatsAreTheNearestAndPrintAgain(t *testing.T) {
	for _, kind := range []floatKind{single, double} {
		r, taken := rand.New(rand.NewPCG(9, 10)), 0
		width := int(kind) + 1
		step, places := math.Ldexp(1, -width), width*3/10-1
		for range 200_000 {
			// Near a power of two or half-way between two floats, a slip would show.
			near := 1 + float64(r.Uint64N(1<<kind)>>r.IntN(width))*step*float64(r.IntN(3)-1)
			n, _ := readNumeral(strconv.AppendFloat(nil, math.Ldexp(near, r.IntN(280)-140), 'e', places+r.IntN(5), 64))
			digits, err := strconv.ParseUint(string(n.whole)+string(n.fraction), 10, 64)
			require.NoError(t, err)
			digits += uint64(r.IntN(3) * r.IntN(2))
			exponent := n.exponent - len(n.fraction)
			var got [1]float64
			if kind.nearest([]plainNumber{{digits: Int128{Lo: digits}, fraction: -exponent}}, 1, got[:]) == 0 {
				taken++
				if want, reason := parseFloat(fmt.Appendf(nil, "%de%d", digits, exponent), kind == single); got[0] != want || reason != "" {
					t.Fatalf("%de%d gives %v, not %v %s", digits, exponent, got[0], want, reason)
				}
			}
		}
		require.Greater(t, taken, 80_000)
	}
}

func TestDatesPrintAsPackageTimeDoes(t *testing.T) {
	var v Vector
	v.Reset(Type{Kind: Date}, 1)
	printer := NewPrinter(v.Type)
	for days := int64(-10); days < 40_000; days++ {
		v.Ints[0] = days
		require.Equal(t, time.Unix(days*86_400, 0).UTC().Format("x"+time.DateOnly), string(printer([]byte("x"), &v, 0)))
	}
}
