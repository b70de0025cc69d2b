package properties_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/properties"
)

func TestOnlyTheAdaptersThatFollowAPropertyTakeIt(t *testing.T) {
	store, _ := newStore(t)
	set(t, store, properties.EmptyAsNull.KeyFor("oracle"), "true")
	_, err := store.Set(properties.EmptyAsNull.KeyFor("postgresql"), "true")
	require.ErrorContains(t, err, "is for oracle, and has no effect on postgresql")

	statement := map[string]string{"empty_as_null": "true"}
	require.NoError(t, properties.CheckBulk(resolve(t, store, properties.Scope{Adapter: "oracle", Statement: statement})))
	err = properties.CheckBulk(resolve(t, store, properties.Scope{Adapter: "spark", Statement: statement}))
	require.ErrorContains(t, err, "is for loads into oracle, not spark")
}
