package exec

import (
	"fmt"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/vql/query"
	"github.com/vqload/vqload/worker"
)

// checkViewDepth refuses the query of a new view that stands on too many others.
func (x *execution) checkViewDepth(q *query.Query) error {
	settings, err := x.Runtime.Settings("", nil, nil)
	if err != nil {
		return err
	}
	most := properties.MaxViewDepth.Of(settings)
	if q.ViewDepth() <= most {
		return nil
	}
	return &worker.Error{
		Code: worker.CodeLimit, Err: fmt.Errorf("the view would be built on more than the limit of %d levels of views", most),
		Hint: worker.Hintf("make one of them a summary, or raise '%s'", properties.MaxViewDepth.Key),
	}
}
