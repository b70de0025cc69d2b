// Package spark loads and reads tables through the Spark Thrift Server.
package spark

import (
	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/hive"
)

// Adapter returns the adapter for the Spark Thrift Server.
func Adapter() adapters.Adapter {
	adapter := hive.SparkAdapter()
	adapter.Query = QueryDialect
	return adapter
}
