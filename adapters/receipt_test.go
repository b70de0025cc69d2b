package adapters_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/adapters"
)

type swap struct {
	Table string `json:"table"`
}

func TestReceiptCodec(t *testing.T) {
	codec := adapters.ReceiptCodec[swap]{Kind: "swap", Version: 1, Unversioned: adapters.PlainJSON[swap]}
	const stored = `{"kind":"swap","version":1,"data":{"table":"t"}}`
	require.JSONEq(t, stored, codec.Encode(swap{"t"}))
	for _, text := range []string{stored, `{"table":"t"}`} {
		receipt, err := codec.Decode(text)
		require.NoError(t, err)
		require.Equal(t, swap{"t"}, receipt)
	}

	_, err := codec.Decode(`{"kind":"swap","version":2,"data":{"table":"t"}}`)
	require.ErrorContains(t, err, "has version 2")
	_, err = codec.Decode(`{"kind":"move","version":1,"data":{"table":"t"}}`)
	require.ErrorIs(t, err, adapters.ErrForeignReceipt)
	codec.Unversioned = nil
	_, err = codec.Decode(`{"table":"t"}`)
	require.ErrorIs(t, err, adapters.ErrForeignReceipt)
}
