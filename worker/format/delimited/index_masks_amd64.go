package delimited

import "golang.org/x/sys/cpu"

func nativeRoutines() routines {
	if cpu.X86.HasAVX2 && cpu.X86.HasBMI1 && cpu.X86.HasPOPCNT {
		return routines{classifyAVX2, listSeparatorsBMI}
	}
	return portable
}

//go:noescape
func classifyAVX2(masks []blockMasks, text []byte, delimiter, quote byte)

//go:noescape
func listSeparatorsBMI(positions []uint32, masks []blockMasks) (separators, lineFeeds int)
