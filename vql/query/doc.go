// Package query plans and runs a SELECT. It generates SQL, and runs each part of a
// query in the database where that is cheapest and gives VQL's answer. It knows a
// database only by its adapters.QueryDialect.
//
// A query passes through five stages, and each file is named for its stage:
//
//   - bind resolves names and types, and turns the syntax into a tree of relations.
//   - rewrite prunes unused columns, and pushes filters down to the inputs.
//   - place chooses the database for each part, and what must move there.
//   - sql generates a relation's SQL for one database, or says why it cannot.
//   - run moves rows into scratch tables, and opens the result as a source.
//
// The share files let the loads of one run compute a common subquery once.
package query
