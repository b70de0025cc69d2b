package postgresql

import (
	"fmt"

	"github.com/vqload/vqload/adapters"
)

// unversionedReceipt reads what an earlier release may have left in an
// unfinished load: the two fields of a receipt, separated by a space.
func unversionedReceipt(text string) (r receipt, err error) {
	if _, err := fmt.Sscan(text, &r.Transaction, &r.ServerLife); err != nil {
		return r, adapters.ErrForeignReceipt
	}
	return r, nil
}
