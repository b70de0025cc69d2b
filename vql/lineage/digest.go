package lineage

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/vql/catalog"
)

// Digest changes with all that decides a view's rows: its definition, and
// those of the views, wrappers and data sources beneath it. Labels, cache
// clauses and passwords are left out.
func (f *Finder) Digest(ctx context.Context, view catalog.View) (string, error) {
	hash := sha256.New()
	encoder := json.NewEncoder(hash)
	seen := map[catalog.Name]bool{}
	var add func(catalog.View) error
	add = func(view catalog.View) error {
		if err := view.Usable(); err != nil {
			return err
		}
		if view.Class != catalog.Derived {
			parts, err := f.originParts(ctx, view)
			return errors.Join(err, encoder.Encode(parts))
		}
		for _, name := range view.Reads {
			if seen[name] {
				continue
			}
			seen[name] = true
			read, err := f.Catalog.View(ctx, name)
			if err == nil {
				err = add(read)
			}
			if err != nil {
				return err
			}
		}
		return encoder.Encode([]string{view.Name.String(), view.Query})
	}
	err := add(view)
	return hex.EncodeToString(hash.Sum(nil)[:16]), err
}

// originParts is what the digest covers of a base view. Caches store digests, so its JSON must not change.
type originParts struct {
	View    catalog.Name
	Origin  catalog.Origin
	Columns string
	Fields  []catalog.Field
	Source  catalog.DataSource
	Locale  string `json:",omitempty"`
}

func (f *Finder) originParts(ctx context.Context, view catalog.View) (originParts, error) {
	at, err := f.Locate(ctx, view)
	if err != nil {
		return originParts{}, err
	}
	d, err := f.Catalog.DataSource(ctx, at.DataSource)
	d = d.Masked()
	// A variable may lead to another database or file for each caller.
	source, _ := catalog.DataSource{
		URI: d.URI, User: d.User, Adapter: d.Adapter, Driver: d.Driver, Hadoop: d.Hadoop, Properties: d.Properties,
		FilePattern: d.FilePattern, AnyDelimiter: d.AnyDelimiter, TrimsText: d.TrimsText,
	}.Expanded(func(name string) (string, bool) {
		if properties.LooksSecret(name) {
			return "", true
		}
		return f.lookUpEnv(name)
	})
	return originParts{view.Name, at.Origin, at.Columns.String(), at.fields, source, view.Locale}, errors.Join(err, d.Usable())
}
