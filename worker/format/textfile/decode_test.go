package textfile

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/properties"
)

func decoded(t *testing.T, from io.Reader, name string) (string, error) {
	t.Helper()
	charset, err := properties.ParseCharset(name)
	require.NoError(t, err)
	text, err := io.ReadAll(newDecoder(from, charset, 3))
	return string(text), err
}

func markedInvalid(raw string) string {
	marked := []byte(invalid)
	for _, b := range []byte(raw) {
		marked = append(marked, halfByte+b/16, halfByte+b%16)
	}
	return string(marked)
}

func TestCharactersAcrossSegmentsAreDecodedWhole(t *testing.T) {
	for name, unit := range map[string]string{
		"UTF-16LE": "😀", "UTF-16BE": "😀" + BOM + replacement + "x", "UTF-32LE": "😀", "windows-1252": "€", "Shift_JIS": "雪", "ISO-2022-JP": "雪",
	} {
		want := "a" + strings.Repeat(unit, 5*segmentBytes/len(unit))
		got, err := decoded(t, strings.NewReader(encoded(t, want, name)), name)
		require.NoError(t, err, name)
		require.True(t, want == got, name)
	}
}

func TestDecodingHidesNoCutOff(t *testing.T) {
	got, err := decoded(t, strings.NewReader("a\x00b"), "UTF-16LE")
	require.NoError(t, err)
	require.Equal(t, "a"+markedInvalid("b"), got)
	_, err = decoded(t, io.MultiReader(strings.NewReader("a\x00"), iotest.ErrReader(io.ErrUnexpectedEOF)), "UTF-16LE")
	require.ErrorIs(t, err, io.ErrUnexpectedEOF)
}

func TestOnlyInvalidBytesAreMarkedInvalid(t *testing.T) {
	// In UTF-16, the bytes of U+FFFD lie across the first two pairs of characters.
	const across, genuine = "\uFD50\u4EFF\u4EFF\uFD50😀\n", replacement + replacement + "é\n"
	for name, bad := range map[string]string{"UTF-16LE": "\x00\xD8", "UTF-16BE": "\xD8\x00", "UTF-32LE": "\x00\xD8\x00\x00", "GB18030": "\xFF"} {
		for _, valid := range []string{across, genuine} {
			raw := encoded(t, valid, name)
			got, err := decoded(t, strings.NewReader(raw+bad+raw+bad), name)
			require.NoError(t, err, name)
			require.Equal(t, valid+markedInvalid(bad)+valid+markedInvalid(bad), got, name)
		}
	}
}

func encoded(t testing.TB, text, charset string) string {
	t.Helper()
	c, err := properties.ParseCharset(charset)
	require.NoError(t, err)
	text, err = c.Encoding.NewEncoder().String(text)
	require.NoError(t, err)
	return text
}
