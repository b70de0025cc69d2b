// Package define reads the clauses of CREATE and ALTER into the catalog's
// elements, and spells elements as VQL again. It neither stores nor connects.
package define

import (
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/storage/stores"
	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker/load"
)

// Reader reads the statements of one session.
type Reader struct {
	Runtime *load.Runtime
	// Database completes names, and WholePath paths.
	Database  string
	WholePath func(string) (string, error)
	Notice    func(string)
}

// Header reads what all elements have.
func (r Reader) Header(name syntax.Ref, class catalog.Class, labels syntax.Labels) catalog.Header {
	return catalog.Header{Name: catalog.NameIn(r.Database, name), Class: class, Folder: FolderPath(labels.Folder), Description: string(labels.Description)}
}

func (r Reader) checkHadoop(given map[string]string) error {
	return stores.CheckHadoop(given, r.Notice)
}

// FolderPath spells a folder as the catalog does. The root is empty.
func FolderPath(typed syntax.Text) string {
	return strings.TrimSuffix(path.Clean("/"+strings.ToLower(string(typed))), "/")
}

var errInputs = syntax.Lacks("wrappers with inputs (@{...} variables and EXTERN fields); read all rows, and filter them in a view")

// Wrapper reads CREATE WRAPPER.
func (r Reader) Wrapper(s *syntax.CreateWrapper) (catalog.Wrapper, error) {
	w := catalog.Wrapper{Header: r.Header(s.Name, catalog.Class(s.Kind), s.Labels)}
	w.Origin = catalog.Origin{
		DataSource: catalog.DataSourceIn(w.Name.Database, s.DataSource), SQL: string(s.SQL),
		Table: adapters.TableName{Catalog: string(s.Catalog), Schema: string(s.Schema), Name: string(s.Relation)},
	}
	if w.Class == catalog.DF && (w.SQL != "" || w.Table != adapters.TableName{}) {
		return w, errors.New("RELATIONNAME, SCHEMANAME and SQLSENTENCE are for JDBC wrappers")
	}
	if strings.Contains(w.SQL, "@{") {
		return w, errInputs
	}
	for _, field := range s.Fields {
		if field.Extern {
			return w, errInputs
		}
		if err := checkAttributes(field.Name, field.Attributes); err != nil {
			return w, err
		}
		if field.NullValue != nil && w.Class != catalog.DF {
			return w, fmt.Errorf("field %s: NULLVALUE is for DF wrappers; use NULLIF in a view", field.Name)
		}
		w.Fields = append(w.Fields, catalog.Field{
			Name: string(field.Name), Source: field.Source, Properties: catalog.SourceType(field.Attributes), NullValue: (*string)(field.NullValue),
		})
	}
	for _, name := range s.PrimaryKey {
		w.PrimaryKey = append(w.PrimaryKey, string(name))
	}
	return w, nil
}
