package exec

import (
	"errors"
	"reflect"

	"github.com/vqload/vqload/vql/syntax"
)

// allHandlers is the one table of statements.
func allHandlers() []handler {
	return []handler{
		on(handleSelect),
		on(handleExplain),
		on(handleInsert),
		on(handleRefresh),
		on(handleCreateRemoteTable),
		on(handleCreateSummary),
		on(handleCreateSchedule),
		on(handleCancelLoad),

		on(handleCreateJDBCSource),
		on(handleCreateFileSource),
		on(handleAlterJDBCSource),
		on(handleCreateWrapper),
		on(handleCreateTable),
		on(handleCreateView),
		on(handleAlterView),
		on(handleAlterOwner),
		on(handleCreateDatabase),
		on(handleAlterDatabase),
		on(handleCreateFolder),
		on(handleDrop),
		on(handleList),
		on(handleDesc),

		on(handleCreateUser),
		on(handleAlterUser),
		on(handleRestriction),
		on(handleWaive),

		on(handleConnect),
		on(handleClose),
		on(handleTransaction),
		on(handleSet),
		on(handleSetSession),
		on(handleShow),
		on(handleHelp),
		on(handleSkipped),
	}
}

// A handler turns one type of statement into a command. It only reads the statement.
type handler struct {
	statement reflect.Type
	handle    func(*Session, syntax.Statement) command
}

func on[S syntax.Statement](handle func(*Session, S) command) handler {
	return handler{reflect.TypeFor[S](), func(s *Session, statement syntax.Statement) command { return handle(s, statement.(S)) }}
}

// handlers is set in init, since EXPLAIN and CREATE SCHEDULE look up the handlers of their inner statements.
var handlers []handler

func init() { handlers = allHandlers() }

func commandFor(s *Session, statement syntax.Statement) command {
	for _, h := range handlers {
		if h.statement == reflect.TypeOf(statement) {
			return h.handle(s, statement)
		}
	}
	return command{run: refuse(errUnsupported)}
}

var errUnsupported = errors.New("vqload does not support this statement; HELP lists those that it does")
