package exec

import (
	"cmp"
	"context"
	"regexp"
	"sync"

	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/query"
	"github.com/vqload/vqload/vql/syntax"
)

// lookAhead is how many of a script's next loads are searched for shared parts.
const lookAhead = 32

// script is the loads that a session knows to be coming.
type script struct {
	sharing query.Sharing
	mu      sync.Mutex
	loads   []syntax.Raw
	needs   map[syntax.Raw]query.Needs
}

// loadFromQuery spares a script's other statements, such as a long INSERT ... VALUES,
// from being parsed twice. A statement that it does not match only shares nothing.
var loadFromQuery = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?is)^(REFRESH\b|(INSERT|CREATE(\s+OR\s+REPLACE)?\s+(REMOTE|SUMMARY))\b.*\bSELECT\b|` +
		`SELECT\b.*'cache_preload')`)
})

// Foresee tells the session of a statement that is to come, after those that it
// was told of before. Loads then compute once what they have in common, and keep
// it until EndScript.
func (s *Session) Foresee(statement syntax.Raw) {
	if !loadFromQuery().MatchString(statement.Text) {
		return
	}
	if s.script == nil {
		s.script = &script{needs: map[syntax.Raw]query.Needs{}}
	}
	s.script.loads = append(s.script.loads, statement)
}

// EndScript drops what the foreseen loads have shared.
func (s *Session) EndScript() error {
	ended := s.script
	s.script = nil
	if ended == nil {
		return nil
	}
	return ended.sharing.Close()
}

// inScript lets a statement share with those that are foreseen, if it is one.
func inScript(ctx context.Context, r *request, statement syntax.Raw) (end func()) {
	ahead := r.script
	if ahead == nil || len(ahead.loads) == 0 || ahead.loads[0] != statement {
		return func() {}
	}
	ahead.sharing.UpcomingNeeds = func() (all []query.Needs) {
		ahead.mu.Lock()
		defer ahead.mu.Unlock()
		for _, raw := range ahead.loads[:min(len(ahead.loads), lookAhead)] {
			if ahead.needs[raw] == nil {
				ahead.needs[raw] = needsOfLoad(ctx, r.nested(Discard{}), raw)
			}
			all = append(all, ahead.needs[raw])
		}
		return all
	}
	r.sharing = &ahead.sharing
	return func() {
		delete(ahead.needs, statement)
		ahead.loads = ahead.loads[1:]
	}
}

// needsOfLoad is nil for a statement that cannot be bound yet. Its errors show when it runs.
func needsOfLoad(ctx context.Context, r *request, raw syntax.Raw) query.Needs {
	statement, _ := raw.Parse()
	c := commandFor(r.Session, statement)
	switch {
	case c.load == nil:
		return nil
	case c.reloads != catalog.Name{}:
		return needsOfView(ctx, r, c.reloads)
	}
	return needsOfQuery(ctx, r.reader(), c.query)
}

func needsOfView(ctx context.Context, r *request, name catalog.Name) query.Needs {
	view, err := r.Catalog.View(ctx, name)
	if err != nil || view.Query == "" {
		return nil
	}
	stored, err := syntax.ParseQuery(cmp.Or(view.LoadQuery, view.Query))
	if err != nil {
		return nil
	}
	return needsOfQuery(ctx, r.reader().asOwner(nil), ownQuery{stored.Query, name.Database})
}

func needsOfQuery(ctx context.Context, rd reader, q ownQuery) query.Needs {
	if q.Query == nil {
		return nil
	}
	prepared, _, err := rd.withoutLoads().prepare(ctx, q.database, q.Query)
	if err != nil {
		return nil
	}
	return prepared.Needs()
}

// sharingAmong lets the reloads of views share what they have in common.
func sharingAmong(ctx context.Context, r *request, views []catalog.Name) *query.Sharing {
	return &query.Sharing{UpcomingNeeds: sync.OnceValue(func() (all []query.Needs) {
		for _, name := range views {
			all = append(all, needsOfView(ctx, r.nested(Discard{}), name))
		}
		return all
	})}
}
