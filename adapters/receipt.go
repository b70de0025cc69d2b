package adapters

import (
	"encoding/json"
	"errors"
	"fmt"
)

// ErrForeignReceipt is wrapped when a stored text is not of the kind that was asked for.
var ErrForeignReceipt = errors.New("is not of this target")

// ReceiptCodec stores what a later process needs to finish or undo a load: the
// receipt of pipeline.Run.Publish, or a Temporary that is more than a name. T is
// a struct of plain values.
type ReceiptCodec[T any] struct {
	// Kind tells these receipts from all others, such as "postgresql".
	Kind string
	// Version starts at 1, and grows when a field of T changes its meaning.
	Version int
	// Unversioned reads what was stored before receipts had a version.
	Unversioned func(text string) (T, error)
}

type envelope[T any] struct {
	Kind    string `json:"kind"`
	Version int    `json:"version"`
	Data    T      `json:"data"`
}

// Encode returns the text to store.
func (c ReceiptCodec[T]) Encode(receipt T) string {
	// Plain values cannot fail to be encoded.
	text, _ := json.Marshal(envelope[T]{c.Kind, c.Version, receipt})
	return string(text)
}

// Decode reads what Encode returned, in this release or an earlier one. It never guesses at another version.
func (c ReceiptCodec[T]) Decode(text string) (receipt T, err error) {
	var stored envelope[json.RawMessage]
	isVersioned := json.Unmarshal([]byte(text), &stored) == nil && stored.Version > 0
	switch {
	case !isVersioned && c.Unversioned != nil:
		return c.Unversioned(text)
	case !isVersioned || stored.Kind != c.Kind:
		return receipt, fmt.Errorf("the receipt %q %w", text, ErrForeignReceipt)
	case stored.Version != c.Version:
		return receipt, fmt.Errorf("the load's receipt has version %d, and this vqload reads version %d; "+
			"use the release that started the load", stored.Version, c.Version)
	}
	return PlainJSON[T](string(stored.Data))
}

// PlainJSON is the Unversioned of receipts that were stored as the JSON of T alone.
func PlainJSON[T any](text string) (receipt T, err error) {
	if err := json.Unmarshal([]byte(text), &receipt); err != nil {
		return receipt, fmt.Errorf("read the receipt of the load: %w", err)
	}
	return receipt, nil
}
