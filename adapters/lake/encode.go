package lake

import "encoding/json"

// Encode returns a receipt without a version, as earlier releases stored it.
func Encode[Receipt any](receipt Receipt) string {
	text, _ := json.Marshal(receipt)
	return string(text)
}
