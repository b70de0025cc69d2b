// Package impala loads and reads tables through Impala.
package impala

import (
	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/hive"
)

// Adapter returns the adapter for Impala.
func Adapter() adapters.Adapter { return hive.ImpalaAdapter() }
