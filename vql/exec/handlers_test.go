package exec

import (
	"context"
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/vql/auth"
	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/syntax"
)

// statementTypes reads from the source of package syntax which exported structs are statements.
func statementTypes(t *testing.T) (names []string) {
	paths, err := filepath.Glob("../syntax/*.go")
	require.NoError(t, err)
	marksStatement := func(field *ast.Field) bool {
		embedded, isName := field.Type.(*ast.Ident)
		return isName && field.Names == nil && (embedded.Name == "statement" || embedded.Name == "Creation")
	}
	for _, path := range paths {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		require.NoError(t, err)
		for node := range ast.Preorder(file) {
			spec, isType := node.(*ast.TypeSpec)
			if !isType || !spec.Name.IsExported() || spec.Name.Name == "Creation" {
				continue
			}
			fields, isStruct := spec.Type.(*ast.StructType)
			if isStruct && slices.ContainsFunc(fields.Fields.List, marksStatement) {
				names = append(names, spec.Name.Name)
			}
		}
	}
	return names
}

func TestEachStatementHasOneHandler(t *testing.T) {
	var handled []string
	for _, h := range handlers {
		handled = append(handled, h.statement.Elem().Name())
	}
	require.ElementsMatch(t, statementTypes(t), handled, "list A is package syntax, and list B is the table in handlers.go")
}

// askedUser has every privilege, and notes which it was asked for.
type askedUser struct{ asked []auth.Need }

func (*askedUser) Name() string { return "asked" }

func (u *askedUser) Allow(_ context.Context, need auth.Need) error {
	u.asked = append(u.asked, need)
	return nil
}

func needsOf(t *testing.T, c command) []auth.Need {
	var user askedUser
	require.NoError(t, c.needs.check(t.Context(), login{user: &user}))
	return user.asked
}

func commandOf(t *testing.T, text string) command {
	statement, err := syntax.Parse(text)
	require.NoError(t, err, text)
	return commandFor(&Session{login: login{database: "shop"}}, statement)
}

func TestWhatDeclaresNothingIsForAdministrators(t *testing.T) {
	require.Equal(t, []auth.Need{{Privilege: auth.Administer}}, needsOf(t, command{}))
}

func TestWhatEachStatementNeeds(t *testing.T) {
	view := catalog.Name{Database: "shop", Name: "v"}
	for need, statements := range map[auth.Need][]string{
		auth.Read.On(view):              {"DESC v", "DESC VIEW v"},
		auth.Write.On(view):             {"INSERT INTO v VALUES (1)", "REFRESH v", "EXPLAIN REFRESH v", "ALTER VIEW v CACHE FULL", "DROP VIEW v"},
		auth.Write.OnDatabase("shop"):   {"CREATE VIEW v AS SELECT 1", "CREATE FOLDER '/f'"},
		auth.Write.OnDatabase("far"):    {"CREATE VIEW far.v AS SELECT 1"},
		auth.Connect.OnDatabase("far"):  {"LIST VIEWS ON far"},
		auth.Connect.OnDatabase("shop"): {"LIST LOADS", "DESC LOAD 'x'", "DESC VQL VIEW v", "DROP SCHEDULE s", "ALTER USER u 'secret'"},
		{Privilege: auth.Administer}: {
			"DROP VIEW v CASCADE", "DROP USER u", "ALTER USER u GRANT READ ON shop", "ALTER VIEW v OWNER TO u", "SET 'a' = 'b'",
			"ALTER VIEW v ADD SEARCHMETHOD s (WRAPPER (jdbc w))", "DESC VQL", "DESC USER u", "DESC DATASOURCE d", "LIST USERS",
			"LIST DATASOURCES", "CREATE REMOTE TABLE t INTO d AS SELECT 1", "EXPLAIN CREATE REMOTE TABLE t INTO d AS SELECT 1",
			"CREATE SUMMARY VIEW s INTO d AS SELECT 1", "CREATE TABLE t FROM d", "CREATE DATABASE d", "WAIVE RESTRICTION r",
		},
	} {
		for _, text := range statements {
			require.Equal(t, []auth.Need{need}, needsOf(t, commandOf(t, text)), text)
		}
	}
	for _, text := range []string{"SELECT 1", "HELP", "BEGIN", "CLOSE", "CONNECT DATABASE d", "CANCEL LOAD 'x'"} {
		require.Empty(t, needsOf(t, commandOf(t, text)), text)
	}
}

func TestOnlyLoadsCanBeQueued(t *testing.T) {
	for text, operation := range map[string]string{
		"INSERT INTO v VALUES (1)":                           "INSERT",
		"REFRESH v":                                          "REFRESH",
		"CREATE REMOTE TABLE t INTO d AS SELECT 1":           "CREATE",
		"CREATE SUMMARY VIEW s INTO d AS SELECT 1":           "CREATE",
		"SELECT * FROM v CONTEXT ('cache_preload' = 'true')": "CACHE",
	} {
		c := commandOf(t, text)
		require.Equal(t, operation, c.load.operation, text)
		require.False(t, c.runsInReadOnly, text)
	}
	for _, text := range []string{"SELECT * FROM v", "EXPLAIN REFRESH v", "CREATE VIEW v AS SELECT 1"} {
		require.Nil(t, commandOf(t, text).load, text)
	}
}
