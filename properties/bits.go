package properties

// BitSpelling is how a source spells the values of a bit column.
type BitSpelling string

// The spellings.
const (
	// AutoBits refuses the values that can be read both ways.
	AutoBits    BitSpelling = "auto"
	BinaryBits  BitSpelling = "binary"
	DecimalBits BitSpelling = "decimal"
)

// BitFormat settles whether 10 is two or ten in a column of bits.
var BitFormat = declare(oneOf(AutoBits, BinaryBits, DecimalBits), Declaration{
	Key: ownGroup + "bitFormat", Default: string(AutoBits), Alias: "bit_format", AnyUser: true,
	Help: "How a text or a number is read for a bit column: 10 is the bits 10 in binary, and the bits 1010 in decimal.",
})
