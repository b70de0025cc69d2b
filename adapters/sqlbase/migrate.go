package sqlbase

import (
	"fmt"
	"strings"

	"github.com/vqload/vqload/adapters"
)

// Earlier releases stored receipts as text, and may have left one in an unfinished load.

// unversionedReceipt reads the evidence, the tag and the table, separated by spaces.
func unversionedReceipt(text string) (receipt, error) {
	by, rest, _ := strings.Cut(text, " ")
	tag, name, _ := strings.Cut(rest, " ")
	table, err := adapters.ParseTableName(name)
	if err != nil {
		return receipt{}, fmt.Errorf("the receipt %q %w", text, adapters.ErrForeignReceipt)
	}
	return receipt{Evidence: evidence(by), Table: table, Tag: tag}, nil
}

func unversionedColumn(text string) (added addedColumn, err error) {
	var table string
	if _, err := fmt.Sscanf(text, "the column %q that %s added to %q", &added.Name, &added.Tag, &table); err != nil {
		return added, err
	}
	added.Table, err = adapters.ParseTableName(table)
	return added, err
}
