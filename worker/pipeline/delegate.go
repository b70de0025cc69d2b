package pipeline

import "github.com/vqload/vqload/properties"

// Delegate is a Target whose database can run the query of a Delegable.
type Delegate interface {
	// SessionKey stands for the server, the login and the session's settings. A
	// query is offered only when its key is the same, since a view or a policy
	// may give another login other rows.
	SessionKey(settings *properties.Settings) string
}
