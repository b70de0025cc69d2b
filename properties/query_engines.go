package properties

// QueryEngines names, for messages, the databases that QueryEngine takes.
const QueryEngines = "Spark, Databricks, Trino or Presto"
