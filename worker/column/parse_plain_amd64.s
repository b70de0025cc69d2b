#include "go_asm.h"
#include "textflag.h"

#define SPREAD(value, vector) \
	MOVQ         value, AX \
	VPBROADCASTQ AX, vector

// A text fills one vector, so no branch depends on how many digits it has.
//
// func plainNumbersAVX512(data []byte, spans *Span, numbers *plainNumbers, rows uint64) (left uint64)
TEXT ·plainNumbersAVX512(SB), NOSPLIT, $0-56
	MOVQ data_base+0(FP), SI
	MOVQ spans+24(FP), R8
	MOVQ rows+40(FP), R9
	MOVQ $0, left+48(FP)
	MOVQ $-1, R15
	SPREAD($0x3030303030303030, Z31) // '0'
	SPREAD($0x0909090909090909, Z30)
	SPREAD($0x2E2E2E2E2E2E2E2E, Z29) // '.'
	SPREAD($0x010A010A010A010A, Y28) // the weights that join digits,
	SPREAD($0x0001006400010064, Y27) // pairs,
	SPREAD($0x0001271000012710, Y26) // fours
	SPREAD($100000000, Y25)          // and eights
	JMP  next

row:
	TZCNTQ R9, DI
	MOVL   Span_Start(R8)(DI*8), R10
	MOVL   Span_End(R8)(DI*8), R11
	CMPQ   R11, data_len+8(FP)
	JA     leave
	SUBQ   R10, R11                  // the text's size
	LEAQ   -1(R11), AX
	CMPQ   AX, $62
	JAE    leave
	ADDQ   SI, R10
	IMUL3Q $plainNumber__size, DI, DI
	ADDQ   numbers+32(FP), DI

	BZHIQ      R11, R15, AX
	KMOVQ      AX, K1
	VMOVDQU8.Z (R10), K1, Z16
	VPCMPEQB   Z29, Z16, K2
	VPSUBB     Z31, Z16, Z16
	VPCMPUB    $2, Z30, Z16, K1
	KMOVQ      K1, BX           // the digits
	KMOVQ      K2, R13          // the points

	XORL    R12, R12
	CMPB    (R10), $'-'
	SETEQ   R12                          // 1 after a sign
	MOVB    R12, plainNumber_negative(DI)
	LEAQ    (BX)(R12*1), AX
	LEAQ    1(AX), CX
	ANDQ    CX, R13
	ANDNQ   R13, AX, R13                 // a point straight after the whole part
	TZCNTQ  CX, CX                       // where that part stops
	LEAQ    1(AX)(R13*1), AX
	TZCNTQ  AX, AX                       // and where the number does
	SUBQ    AX, R11
	MOVQ    R11, plainNumber_rest(DI)
	BZHIQ   AX, BX, BX
	POPCNTQ BX, AX
	CMPQ    AX, $32
	JA      leave
	SUBQ    R12, CX                      // the digits of the whole part
	JEQ     leave
	MOVQ    AX, R11
	SUBQ    CX, R11
	MOVQ    R11, plainNumber_fraction(DI)

	// There must be no point without a fraction, and no first zero before a digit.
	XORL  DX, DX
	CMPB  (R10)(R12*1), $'0'
	SETEQ DX
	SUBQ  DX, CX
	MOVQ  CX, plainNumber_whole(DI)
	IMULQ DX, CX
	CMPQ  R11, $1
	SBBQ  DX, DX
	ANDQ  R13, DX
	ORQ   CX, DX
	SETEQ plainNumber_ok(DI)

	KMOVQ         BX, K1
	VPCOMPRESSB   Z16, K1, Z16
	NEGL          AX
	SHLXL         AX, R15, AX
	KMOVD         AX, K1
	VPEXPANDB.Z   Y16, K1, Y16                           // the last digit in the last byte
	VPMADDUBSW    Y28, Y16, Y16
	VPMADDWD      Y27, Y16, Y16
	VPACKUSDW     Y16, Y16, Y16
	VPMADDWD      Y26, Y16, Y16
	VPMULUDQ      Y25, Y16, Y17
	VPSRLQ        $32, Y16, Y16
	VPADDQ        Y17, Y16, Y16
	VEXTRACTI32X4 $1, Y16, X17
	VMOVQ         X16, AX
	VMOVQ         X17, BX
	MOVQ          $10000000000000000, DX
	MULQ          DX
	ADDQ          BX, AX
	ADCQ          $0, DX
	MOVQ          AX, (plainNumber_digits+Int128_Lo)(DI)
	MOVQ          DX, (plainNumber_digits+Int128_Hi)(DI)

done:
	BLSRQ R9, R9

next:
	TESTQ R9, R9
	JNZ   row
	VZEROUPPER
	RET

leave:
	BLSIQ R9, AX
	ORQ   AX, left+48(FP)
	JMP   done
