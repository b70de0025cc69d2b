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

func handleHelp(_ *Session, st *syntax.Help) command {
	c := report("HELP", anyUser, bindResult(help, st))
	c.runsWithout = wholeLogin
	return c
}

func help(_ context.Context, r *request, st *syntax.Help) (*listing, error) {
	var index, found []string
	for _, topic := range strings.Split("\n"+helpText, "\n# ")[1:] {
		lines := strings.Split(strings.TrimSpace(topic), "\n")
		index = append(index, fmt.Sprintf("  %-24s %s", lines[0], lines[1]))
		if st.Topic != "" && strings.Contains(" "+lines[0], " "+string(st.Topic)) {
			found = append(append(found, lines[1:]...), "")
		}
	}
	switch {
	case st.Topic == "":
		return scriptListing(r, append(index, "", "HELP and a name shows its syntax, as in HELP CREATE TABLE.")), nil
	case found == nil:
		return nil, fmt.Errorf("there is no help on %s; HELP lists the topics", st.Topic)
	}
	return scriptListing(r, found[:len(found)-1]), nil
}
