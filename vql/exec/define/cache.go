package define

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/syntax"
)

// Cache applies the cache clauses of CREATE and ALTER to a view.
func (r Reader) Cache(view *catalog.View, clauses syntax.Storage) (err error) {
	cache := &view.Cache
	if c := clauses.Cache; c != nil {
		switch {
		case c.Incremental:
			// A plain full cache would hide the changes that Denodo adds to each read.
			r.Notice(fmt.Sprintf("view %s reads its sources, since CACHE FULL INCREMENTAL asks that every query show their latest changes; "+
				"to cache it, use CACHE FULL and schedule a preload WHERE a column > '@LAST_REFRESH_DATE'", view.Name))
			*cache = catalog.Cache{TimeToLive: cache.TimeToLive}
		case c.Invalidate, c.Mode == "RECREATE":
		case c.Mode == "OFF":
			*cache = catalog.Cache{TimeToLive: cache.TimeToLive}
		case c.Mode == "FULL":
			*cache = catalog.Cache{Mode: catalog.CacheFull, TimeToLive: cache.TimeToLive}
		default:
			cache.Mode, cache.Exact, cache.Preload = catalog.CachePartial, c.Exact, c.Preload
		}
	}
	if clauses.TimeToLive != nil {
		cache.TimeToLive, err = timeToLive(*clauses.TimeToLive)
	}
	return err
}

func timeToLive(clause syntax.TimeToLive) (*time.Duration, error) {
	switch {
	case clause.Default:
		return nil, nil
	case clause.NoExpire:
		return new(catalog.NoExpiry), nil
	case clause.Seconds > 1<<32:
		return nil, errors.New("the time to live is too long; write NOEXPIRE")
	}
	return new(time.Duration(clause.Seconds) * time.Second), nil
}

// DatabaseCache reads the CACHE clause of a database.
func (r Reader) DatabaseCache(database string, clause *syntax.DatabaseCache) (c catalog.DatabaseCache, err error) {
	c = catalog.DatabaseCache{Off: clause.Mode == "OFF", NoMaintenance: clause.Maintenance != nil && !bool(*clause.Maintenance)}
	if clause.Period != nil && !c.NoMaintenance {
		r.Notice("MAINTAINERPERIOD has no effect; '" + properties.ServerMaintenancePeriod.Key + "' holds for all databases")
	}
	if clause.DataSource != nil {
		c.DataSource = new(catalog.DataSourceIn(cmp.Or(string(clause.Database), database), *clause.DataSource))
	}
	if clause.TimeToLive != nil {
		c.TimeToLive, err = timeToLive(*clause.TimeToLive)
	}
	return c, err
}

// SpellDatabaseCache returns the statement that sets a database's cache.
func SpellDatabaseCache(database catalog.Database) string {
	c := database.Cache
	mode := "ON"
	if c.Off {
		mode = "OFF"
	}
	var clauses []string
	if c.NoMaintenance {
		clauses = append(clauses, "MAINTENANCE OFF")
	}
	if c.TimeToLive != nil {
		clauses = append(clauses, "TIMETOLIVE "+seconds(*c.TimeToLive))
	}
	if c.DataSource != nil {
		clauses = append(clauses, "DATASOURCE "+quoteName(c.DataSource.Name)+" DATABASE "+quoteName(c.DataSource.Database))
	}
	statement := "ALTER DATABASE " + quoteName(database.Name.Name) + " CACHE " + mode + " (" + strings.Join(clauses, " ") + ")"
	return strings.TrimSuffix(statement, " ()")
}

func spellCache(cache catalog.Cache) string {
	var words []string
	if cache.Mode != catalog.CacheOff {
		words = append(words, "CACHE", strings.ToUpper(string(cache.Mode)))
	}
	if cache.Exact {
		words = append(words, "EXACT")
	}
	if cache.Preload {
		words = append(words, "PRELOAD")
	}
	if cache.TimeToLive != nil {
		words = append(words, "TIMETOLIVEINCACHE", seconds(*cache.TimeToLive))
	}
	return strings.Join(words, " ")
}

func seconds(timeToLive time.Duration) string {
	if timeToLive == catalog.NoExpiry {
		return "NOEXPIRE"
	}
	return strconv.FormatInt(int64(timeToLive.Seconds()), 10)
}
