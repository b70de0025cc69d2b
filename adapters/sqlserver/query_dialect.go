package sqlserver

import "github.com/vqload/vqload/adapters"

func queryDialect() adapters.QueryDialect {
	return adapters.QueryDialect{
		Role:             adapters.RoleBasic,
		NoSnapshotAdvice: "on SQL Server; leave it out, and set ALLOW_SNAPSHOT_ISOLATION in the database",
	}
}
