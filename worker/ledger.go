package worker

// Ledger is the account that a load shares with the loads that feed it.
type Ledger struct{}
