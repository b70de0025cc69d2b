package main

import (
	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/databricks"
	"github.com/vqload/vqload/adapters/embedded"
	"github.com/vqload/vqload/adapters/hive"
	"github.com/vqload/vqload/adapters/mysql"
	"github.com/vqload/vqload/adapters/oracle"
	"github.com/vqload/vqload/adapters/postgresql"
	"github.com/vqload/vqload/adapters/spark"
	"github.com/vqload/vqload/adapters/sqlserver"
	"github.com/vqload/vqload/adapters/trino"
)

func allAdapters() []adapters.Adapter {
	return []adapters.Adapter{
		databricks.Adapter(),
		embedded.Adapter(),
		mysql.Adapter(),
		mysql.MariaDB(),
		oracle.Adapter(),
		sqlserver.Adapter(),
		hive.Adapter(),
		hive.ImpalaAdapter(),
		spark.Adapter(),
		postgresql.Adapter(),
		trino.Adapter(),
		trino.Presto(),
	}
}
