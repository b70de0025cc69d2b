package syntax

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/alecthomas/participle/v2/lexer"
)

// checkClauses refuses a second clause that would silently replace the first.
func checkClauses(tokens []lexer.Token) error {
	const (
		single wordSet = "FROM INTO ROUTE CONTEXT HEADER MULTI_CHARACTER_DELIMITER USERPASSWORD DATA_LOAD_CONFIGURATION " +
			"DATASOURCENAME CACHE TIMETOLIVEINCACHE DATA_LOAD_IMMEDIATE"
		beforeNames wordSet = "= . DF JDBC TABLE VIEW DATABASE USER ON SCHEDULE FROM INTO INDEX SEARCHMETHOD DECLARE"
	)
	if !wordSet("CREATE ALTER").has(tokens[0].Value) {
		return nil
	}
	var seen []string
	depth := 0
	for i, token := range tokens[1:] {
		switch word := token.Value; {
		case word == "(":
			depth++
		case word == ")":
			depth--
		case depth > 0:
		case wordSet("AS WHERE").has(word):
			return nil
		case single.has(word) && !beforeNames.has(tokens[i].Value):
			word = strings.ToUpper(word)
			if slices.Contains(seen, word) {
				return &refusal{at: token.Pos, message: string(givenTwice)}
			}
			seen = append(seen, word)
		}
	}
	return nil
}

// queryOf returns a statement's fields Query and Context. Either may be missing.
// It goes by name, so that a new statement's query is checked like all others.
func queryOf(s Statement) (query *Query, context Context) {
	fields := reflect.ValueOf(s).Elem()
	if fields.FieldByName("Query").IsValid() {
		query, _ = reflect.TypeAssert[*Query](fields.FieldByName("Query"))
	}
	if fields.FieldByName("Context").IsValid() {
		context, _ = reflect.TypeAssert[Context](fields.FieldByName("Context"))
	}
	return query, context
}

// check looks at a query's unions and joins. Subqueries in its expressions
// were checked as they were parsed.
func (q *Query) check(at Position) error {
	if q == nil {
		return nil
	}
	err := cmp.Or(checkChain(len(q.Rest), at), q.First.check(at))
	for _, common := range q.With {
		err = cmp.Or(err, common.Query.check(at))
	}
	for _, next := range q.Rest {
		err = cmp.Or(err, next.Term.check(at))
	}
	return err
}

func (t Term) check(at Position) error {
	if t.Block == nil {
		return t.Nested.check(at)
	}
	err := checkChain(len(t.Block.From)-1, at)
	for _, joined := range t.Block.From {
		err = cmp.Or(err, joined.check(at))
	}
	return err
}

func (j Joined) check(at Position) error {
	err := cmp.Or(checkChain(len(j.Joins), at), j.First.check(at))
	for _, join := range j.Joins {
		hasCondition := join.On != nil || join.Using != nil
		if hasCondition == (join.Natural || join.Kind == "CROSS") {
			return &refusal{at: at, message: "syntax error: each JOIN in this query needs ON or USING, " +
				"except CROSS and NATURAL joins, which take neither"}
		}
		err = cmp.Or(err, join.Table.check(at))
	}
	return err
}

func (t Table) check(at Position) error {
	if t.Nested != nil {
		return t.Nested.check(at)
	}
	return t.Query.check(at)
}

func checkChain(links int, at Position) error {
	if links <= MaxChain {
		return nil
	}
	return &refusal{at: at, message: fmt.Sprintf("the query has more than %d joins or unions in a row; move some into views", MaxChain)}
}
