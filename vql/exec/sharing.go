package exec

import (
	"cmp"
	"context"
	"regexp"
	"sync"
	"time"

	"github.com/vqload/vqload/vql/cache"
	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/query"
	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker/load"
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

var loadFromQuery = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?is)^(REFRESH\b|(INSERT|CREATE(\s+OR\s+REPLACE)?\s+(REMOTE|SUMMARY))\b.*\bSELECT\b|SELECT\b.*'cache_preload')`)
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

type (
	sharingKey struct{}
	shareKey   struct{}
)

// inScript lets a statement share with those that are foreseen, if it is one.
func (s *Session) inScript(ctx context.Context, statement syntax.Raw) (_ context.Context, end func()) {
	ahead := s.script
	if ahead == nil || len(ahead.loads) == 0 || ahead.loads[0] != statement {
		return ctx, func() {}
	}
	ahead.sharing.Foresee = func() (all []query.Needs) {
		ahead.mu.Lock()
		defer ahead.mu.Unlock()
		for _, run := range ahead.loads[:min(len(ahead.loads), lookAhead)] {
			if ahead.needs[run] == nil {
				ahead.needs[run] = s.onlooker().needsOfLoad(ctx, run)
			}
			all = append(all, ahead.needs[run])
		}
		return all
	}
	return context.WithValue(ctx, sharingKey{}, &ahead.sharing), func() {
		delete(ahead.needs, statement)
		ahead.loads = ahead.loads[1:]
	}
}

// onlooker binds queries that are not to run yet.
func (s *Session) onlooker() *execution {
	return &execution{Session: s, sink: Discard{}, describing: true}
}

// needsOfLoad is nil for a statement that cannot be bound yet. Its errors show
// when it runs.
func (x *execution) needsOfLoad(ctx context.Context, raw syntax.Raw) query.Needs {
	statement, _ := raw.Parse()
	switch s := statement.(type) {
	case *syntax.Insert:
		return x.needsOfQuery(ctx, x.database, s.Query)
	case *syntax.CreateRemoteTable:
		return x.needsOfQuery(ctx, x.database, s.Query)
	case *syntax.CreateSummary:
		return x.needsOfQuery(ctx, x.name(s.Name).Database, s.Query)
	case *syntax.Refresh:
		return x.needsOfView(ctx, x.name(s.Name))
	case *syntax.Select:
		if block := s.Query.First.Block; block != nil && len(block.From) == 1 && block.From[0].First.View != nil {
			return x.needsOfView(ctx, x.name(*block.From[0].First.View))
		}
	}
	return nil
}

func (x *execution) needsOfView(ctx context.Context, name catalog.Name) query.Needs {
	view, err := x.Catalog.View(ctx, name)
	if err != nil || view.Query == "" {
		return nil
	}
	stored, err := syntax.ParseQuery(cmp.Or(view.LoadQuery, view.Query))
	if err != nil {
		return nil
	}
	return x.asDefiner().needsOfQuery(ctx, name.Database, stored.Query)
}

func (x *execution) needsOfQuery(ctx context.Context, database string, q *syntax.Query) query.Needs {
	if q == nil {
		return nil
	}
	prepared, _, err := x.prepareQuery(cache.WithoutLoads(ctx), database, q)
	if err != nil {
		return nil
	}
	return prepared.Needs()
}

// sharingAmong lets the reloads of views share what they have in common.
func (x *execution) sharingAmong(ctx context.Context, views []catalog.Name) (_ context.Context, end func() error) {
	sharing := &query.Sharing{Foresee: sync.OnceValue(func() (all []query.Needs) {
		for _, name := range views {
			all = append(all, x.onlooker().needsOfView(ctx, name))
		}
		return all
	})}
	return context.WithValue(ctx, sharingKey{}, sharing), sharing.Close
}

// sharingIn gives the query of a load its part in the run's sharing, if any.
func (x *execution) sharingIn(ctx context.Context, spec load.Spec) context.Context {
	sharing, _ := ctx.Value(sharingKey{}).(*query.Sharing)
	if sharing == nil || x.dryRun {
		return ctx
	}
	asOf := func(read time.Time) { cache.NoteRead(ctx, read) }
	return context.WithValue(ctx, shareKey{}, &query.Share{Sharing: sharing, Into: spec.Into.Connection, AsOf: asOf})
}

func shareOf(ctx context.Context) *query.Share {
	share, _ := ctx.Value(shareKey{}).(*query.Share)
	return share
}
