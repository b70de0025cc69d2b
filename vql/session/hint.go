package session

import (
	"fmt"
	"strings"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker"
)

// withHint translates the flags that an error recommends, since the readers
// speak of the command line.
func withHint(err error) error {
	if err == nil {
		return nil
	}
	err = worker.InVQL(err)
	var keys []string
	message := err.Error()
	for _, d := range properties.Declarations() {
		if d.Alias != "" && strings.Contains(message, " --"+strings.ReplaceAll(d.Alias, "_", "-")) && !strings.Contains(message, "'"+d.Alias+"'") {
			keys = append(keys, "'"+d.Alias+"' = '...'")
		}
	}
	if strings.Contains(message, "--mode upsert") {
		err = fmt.Errorf("%w\nin VQL, an INSERT upserts with ON DUPLICATE KEY UPDATE", err)
	}
	if keys == nil {
		return err
	}
	return fmt.Errorf("%w\nin VQL, write CONTEXT (%s)", err, strings.Join(keys, ", "))
}
