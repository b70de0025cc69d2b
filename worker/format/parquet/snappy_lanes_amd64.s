#include "go_asm.h"
#include "textflag.h"

// A match is three 16-bit numbers: where it is, where it was before, and its size.
#define match_at 0
#define match_from 2
#define match_size 4

// STEP moves a lane past a match, or else by one byte. It always writes a
// match and counts only a real one, so that no branch depends on the text.
#define STEP(n, at, skip) \
	CMPL      at, limit+8(FP)                                      \
	JGE       skip                                                 \
	IMUL3L    $0x1E35A7BD, (n*lane__size+lane_text)(DI)(at*1), AX  \
	SHRL      $(32-const_laneTableBits), AX                        \
	MOVWLZX   (n*lane__size+lane_seen)(DI)(AX*2), BX               \
	MOVW      at, (n*lane__size+lane_seen)(DI)(AX*2)               \
	VMOVDQU   (n*lane__size+lane_text)(DI)(at*1), Y0               \
	VPCMPEQB  (n*lane__size+lane_text)(DI)(BX*1), Y0, Y0           \
	VPMOVMSKB Y0, AX                                               \
	NOTL      AX                                                   \
	TZCNTL    AX, AX                                               \
	MOVQ      (n*lane__size+lane_found)(DI), CX                    \
	MOVW      at, (n*lane__size+lane_matches+match_at)(DI)(CX*8)   \
	MOVW      BX, (n*lane__size+lane_matches+match_from)(DI)(CX*8) \
	MOVW      AX, (n*lane__size+lane_matches+match_size)(DI)(CX*8) \
	MOVL      $1, DX                                               \
	CMPL      AX, $const_shortestMatch                             \
	CMOVLCS   DX, AX                                               \
	SBBQ      $-1, CX                                              \
	MOVQ      CX, (n*lane__size+lane_found)(DI)                    \
	ADDL      AX, at                                               \
skip:

// func findMatches(all *lanes, limit int)
TEXT ·findMatches(SB), NOSPLIT, $0-16
	MOVQ all+0(FP), DI
	MOVL $1, R8
	MOVL $1, R9
	MOVL $1, R10
	MOVL $1, R11
	MOVL $1, R12
	MOVL $1, R13
	MOVL $1, R14
	MOVL $1, R15

round:
	XORL  DX, DX       // set by any lane that moves
	STEP(0, R8, past0)
	STEP(1, R9, past1)
	STEP(2, R10, past2)
	STEP(3, R11, past3)
	STEP(4, R12, past4)
	STEP(5, R13, past5)
	STEP(6, R14, past6)
	STEP(7, R15, past7)
	TESTL DX, DX
	JNZ   round
	VZEROUPPER
	RET

// func writeMatches(out, text []byte, matches []match) (written, end int)
TEXT ·writeMatches(SB), NOSPLIT, $0-88
	MOVQ out_base+0(FP), DI
	MOVQ text_base+24(FP), SI
	MOVQ matches_base+48(FP), R8
	MOVQ matches_len+56(FP), R9
	LEAQ (R8)(R9*8), R9
	XORL R10, R10             // where the last match ended
	JMP  next

match:
	MOVWLZX match_at(R8), AX
	MOVL    AX, CX
	SUBL    R10, CX // the literal's length
	CMPL    CX, $32
	JA      longLiteral
	LEAL    -4(CX*4), R11
	MOVB    R11, (DI)
	VMOVDQU (SI)(R10*1), Y0
	VMOVDQU Y0, 1(DI)
	CMPL    CX, $1
	SBBQ    $-1, DI // an empty literal has no tag
	ADDQ    CX, DI

copy:
	MOVWLZX match_size(R8), CX
	MOVWLZX match_from(R8), BX
	LEAL    (AX)(CX*1), R10
	SUBL    BX, AX             // the offset
	MOVL    AX, BX
	SHLL    $8, BX
	LEAL    -2(BX)(CX*4), DX   // the copy of three bytes
	SHRL    $8, AX
	SHLL    $5, AX
	LEAL    -15(AX)(CX*4), R11
	ADDL    R11, BX            // that of two, for an offset below 2048 and a size below 12
	LEAL    244(CX), CX
	ORL     AX, CX
	CMPL    CX, $256
	CMOVLCS BX, DX
	MOVL    DX, (DI)
	SBBQ    $-3, DI
	ADDQ    $8, R8

next:
	CMPQ R8, R9
	JB   match
	SUBQ out_base+0(FP), DI
	MOVQ DI, written+72(FP)
	MOVQ R10, end+80(FP)
	VZEROUPPER
	RET

longLiteral:
	MOVB $(61<<2), (DI) // the length follows in two bytes
	LEAL -1(CX), R11
	MOVW R11, 1(DI)
	LEAQ 3(DI), R11
	LEAQ 3(DI)(CX*1), DI

more:
	VMOVDQU (SI)(R10*1), Y0
	VMOVDQU Y0, (R11)
	ADDQ    $32, R10
	ADDQ    $32, R11
	CMPQ    R11, DI
	JB      more
	JMP     copy
