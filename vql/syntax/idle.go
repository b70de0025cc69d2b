package syntax

import (
	"strings"
)

// This file lists the statements and keys that are taken and have no effect.
// None can change an answer or a right. The test of every clause lists the
// keywords of the grammar that are as idle.

// skippedHeads lists what exports carry that has no bearing on loads.
func skippedHeads() map[string]string {
	managed := func(objects ...string) string {
		var heads []string
		for _, object := range objects {
			heads = append(heads, "CREATE "+object, "ALTER "+object, "DROP "+object)
		}
		return strings.Join(heads, ",")
	}
	return map[string]string{
		"single user mode":    "ENTER SINGLE USER MODE,EXIT SINGLE USER MODE",
		"ownership":           "CHOWN,CHOWNS",
		"metadata encryption": "METADATA ENCRYPTION",
		"web container":       "WEBCONTAINER",
		"association":         managed("ASSOCIATION"),
		"type":                managed("TYPE"),
		"tag":                 managed("TAG", "TAGS"),
		"statistics":          managed("VIEWSTATSUMMARY"),
		"locale map":          managed("MAP"),
		"stored procedure":    managed("VQL PROCEDURE", "PROCEDURE"),
		"extension":           managed("JAR", "RESOURCE"),
		"listener":            managed("LISTENER"),
		"resource manager":    managed("RESOURCE_MANAGER PLAN") + ",DROP RESOURCE_MANAGER RULE",
		"drop of a policy":    "DROP GLOBAL_SECURITY_POLICY,DROP GLOBAL_SECURITY_POLICIES",
		"web service":         managed("REST WEBSERVICE", "SOAP WEBSERVICE", "WEBSERVICE", "WIDGET") + ",DEPLOY,REDEPLOY,UNDEPLOY",
	}
}

// idleTuning are the settings of Denodo's driver, connection pool and optimizer.
const idleTuning wordSet = "CLASSPATH FETCHSIZE BATCHINSERTSIZE VALIDATIONQUERY " +
	"INITIALSIZE MAXIDLE MINIDLE MAXACTIVE EXHAUSTEDACTION TESTONBORROW TESTONRETURN TESTWHILEIDLE TIMEBETWEENEVICTION " +
	"NUMTESTPEREVICTION MINEVICTABLETIME POOLPREPAREDSTATEMENTS MAXOPENPREPAREDSTATEMENTS MAXSLEEPINGPS INITIALCAPACITYPS " +
	"MAXWAIT USE_FOR_QUERY_OPTIMIZATION TRANSFER_RATE_FACTOR PROCESSING_UNITS CPUS_PER_PROCESSING_UNIT"

// IdleKeys are the keys of one kind of list that have no effect.
type IdleKeys wordSet

// The idle keys.
const (
	// IdleContext steer Denodo's own engine or editor.
	IdleContext IdleKeys = "formatted swap swapsize maxresultsize simplify costoptimized nodelegateviews summary_rewrite " +
		"batch_insert_size data_movement_bulk_load compute_stats_on_target data_movement_clean_resources " +
		"data_movement_clean_resources_on_error"
	// IdleBulk name the programs through which Denodo loads.
	IdleBulk IdleKeys = "BCP_EXECUTABLE_LOCATION HADOOP_EXECUTABLE_LOCATION PSQL_EXECUTABLE_LOCATION DATABRICKS_EXECUTABLE_LOCATION"
	// IdleExternalTables choose how Denodo moves rows.
	IdleExternalTables IdleKeys = "ONMOVEREAD ONMOVEWRITE"
	// IdleAttributes describe a column or a wrapper's field. DEFAULTVALUE is an input's.
	IdleAttributes IdleKeys = "description sourcetypename sourcetyperadix OPT NOS DEFAULTVALUE"
	// IdleExport ask DESC VQL to leave out what it never writes, when they say no.
	IdleExport IdleKeys = "dropElements includeContents includeCreateWebService includeCustomComponents includeDeployments " +
		"includeJars includeProperties includeScanners includeServerProperties includeStatistics includeUserPrivileges " +
		"includeVCSConfiguration includeWebContainerProperties"
)

// Has ignores letter case.
func (k IdleKeys) Has(key string) bool { return wordSet(k).has(key) }
