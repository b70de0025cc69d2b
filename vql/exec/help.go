package exec

import (
	"context"
	_ "embed" // for the help text
	"fmt"
	"strings"

	"github.com/vqload/vqload/vql/syntax"
)

// helpText has a topic after each "# ": its name, a line that sums it up, and
// its syntax.
//
//go:embed help.txt
var helpText string

func (x *execution) help(ctx context.Context, s *syntax.Help) error {
	var index, found []string
	for _, topic := range strings.Split("\n"+helpText, "\n# ")[1:] {
		lines := strings.Split(strings.TrimSpace(topic), "\n")
		index = append(index, fmt.Sprintf("  %-24s %s", lines[0], lines[1]))
		if s.Topic != "" && strings.Contains(" "+lines[0], " "+string(s.Topic)) {
			found = append(append(found, lines[1:]...), "")
		}
	}
	switch {
	case s.Topic == "":
		return x.emitScript(ctx, append(index, "", "HELP and a name shows its syntax, as in HELP CREATE TABLE."))
	case found == nil:
		return fmt.Errorf("there is no help on %s; HELP lists the topics", s.Topic)
	}
	return x.emitScript(ctx, found[:len(found)-1])
}
