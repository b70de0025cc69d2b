#include "textflag.h"

// MATCH sets a bit of the register for each byte of Y0 and Y1 that equals the pattern's.
#define MATCH(pattern, register) \
	VPCMPEQB  Y0, pattern, Y2 \
	VPCMPEQB  Y1, pattern, Y3 \
	VPMOVMSKB Y2, register    \
	VPMOVMSKB Y3, DX          \
	SHLQ      $32, DX         \
	ORQ       DX, register

#define SPREAD(low, whole) \
	VMOVD        AX, low \
	VPBROADCASTB low, whole

// func classifyAVX2(masks []blockMasks, text []byte, delimiter, quote byte)
TEXT ·classifyAVX2(SB), NOSPLIT, $0-50
	MOVQ    masks_base+0(FP), DI
	MOVQ    masks_len+8(FP), CX
	MOVQ    text_base+24(FP), SI
	MOVBLZX delimiter+48(FP), AX
	SPREAD(X4, Y4)
	MOVL    $10, AX
	SPREAD(X5, Y5)
	MOVBLZX quote+49(FP), AX
	SPREAD(X6, Y6)
	JMP     next

block:
	PREFETCHT0 1024(SI)
	VMOVDQU    (SI), Y0
	VMOVDQU    32(SI), Y1
	MATCH(Y4, AX)
	MATCH(Y5, BX)
	MATCH(Y6, R8)
	ORQ        BX, AX
	MOVQ       AX, (DI)
	MOVQ       BX, 8(DI)
	MOVQ       R8, 16(DI)
	ADDQ       $64, SI
	ADDQ       $24, DI

next:
	DECQ CX
	JGE  block
	VZEROUPPER
	RET

// POSITION writes the position of the lowest bit of AX, and clears that bit.
#define POSITION(offset) \
	TZCNTQ AX, DX \
	BLSRQ  AX, AX \
	ADDL   R8, DX \
	MOVL   DX, offset(R10)

#define FOUR_POSITIONS(a, b, c, d) \
	POSITION(a) \
	POSITION(b) \
	POSITION(c) \
	POSITION(d)

// Positions are written twelve at a time, however many there are, because a
// branch per bit would be mispredicted in most blocks.
//
// func listSeparatorsBMI(positions []uint32, masks []blockMasks) (separators, lineFeeds int)
TEXT ·listSeparatorsBMI(SB), NOSPLIT, $0-64
	MOVQ positions_base+0(FP), DI
	MOVQ masks_base+24(FP), SI
	MOVQ masks_len+32(FP), CX
	XORL R8, R8                   // the position of the block
	XORL R9, R9
	XORL R11, R11
	JMP  next

block:
	LEAQ    (DI)(R9*4), R10 // where the block's positions go
	MOVQ    (SI), AX
	MOVQ    8(SI), BX
	ANDQ    AX, BX
	POPCNTQ BX, BX
	ADDQ    BX, R11         // counts the line feeds
	POPCNTQ AX, BX
	ADDQ    BX, R9          // and the separators

twelve:
	FOUR_POSITIONS(0, 4, 8, 12)
	FOUR_POSITIONS(16, 20, 24, 28)
	FOUR_POSITIONS(32, 36, 40, 44)
	ADDQ  $48, R10
	TESTQ AX, AX
	JNZ   twelve
	ADDL  $64, R8
	ADDQ  $24, SI

next:
	DECQ CX
	JGE  block
	MOVQ R9, separators+48(FP)
	MOVQ R11, lineFeeds+56(FP)
	RET
