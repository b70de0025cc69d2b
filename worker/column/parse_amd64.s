#include "textflag.h"

// Both kernels take eight rows at a time, one in each 64-bit lane. K1 has the
// rows that are still good: every test narrows it, and every access to memory
// is masked by it.

#define SPREAD(value, vector) \
	MOVQ         value, AX \
	VPBROADCASTQ AX, vector

// START expects the data in SI and its length in DX, and the rows in BX. Z31 is
// 1, Z30 the length, Z29 eight '0', Z28 eight 9, and Z27 the weights 10 and 1.
#define START \
	MOVQ BX, R9                       \
	XORL CX, CX                       \
	SPREAD($1, Z31)                   \
	SPREAD(DX, Z30)                   \
	SPREAD($0x3030303030303030, Z29)  \
	SPREAD($0x0909090909090909, Z28)  \
	SPREAD($0x010A010A010A010A, Z27)

// SPANS loads the starts into Z0 and the sizes into Z1.
#define SPANS \
	KMOVB       BX, K1            \
	VMOVDQU64.Z (R8)(CX*8), K1, Z0 \
	VPSRLQ      $32, Z0, Z1       \
	VPSLLQ      $32, Z0, Z0       \
	VPSRLQ      $32, Z0, Z0       \
	VPSUBQ      Z0, Z1, Z1

// WORDS loads eight bytes from so far into each value.
#define WORDS(offset, vector) \
	KMOVB      K1, K2                 \
	VPXORQ     vector, vector, vector \
	VPGATHERQQ offset(SI)(Z0*1), K2, vector

// STORE keeps the good values, and takes their rows off those that are left in R9.
#define STORE(vector) \
	VMOVDQU64 vector, K1, (DI)(CX*8) \
	KMOVB     K1, AX                 \
	SHLQ      CX, AX                 \
	XORQ      AX, R9                 \
	ADDQ      $8, CX                 \
	SHRQ      $8, BX

// The predicates of VPCMPUQ, which compares its second operand with its first.
#define EQ $0
#define LT $1
#define LE $2
#define GT $6

// func shortNumbersAVX512(data []byte, spans *Span, values *int64, rows uint64, limits *numberLimits) (left uint64)
TEXT ·shortNumbersAVX512(SB), NOSPLIT, $0-64
	MOVQ         data_base+0(FP), SI
	MOVQ         data_len+8(FP), DX
	MOVQ         spans+24(FP), R8
	MOVQ         values+32(FP), DI
	MOVQ         rows+40(FP), BX
	START
	MOVQ         limits+48(FP), DX
	VMOVDQU64    (DX), Z26
	VPBROADCASTQ 64(DX), Z25
	VPBROADCASTQ 72(DX), Z24
	SPREAD($8, Z23)
	SPREAD($0xFF, Z22)
	SPREAD($0x1D, Z21)               // '-' after the exclusive or
	SPREAD($0x1E1E1E1E1E1E1E1E, Z20) // '.' likewise
	SPREAD($0x0001006400010064, Z19) // the weights 100 and 1
	SPREAD($10000, Z18)
	SPREAD($-1, Z17)
	VPXORQ       Z16, Z16, Z16

eight:
	SPANS
	VPADDQ  Z23, Z0, Z2
	VPCMPUQ LE, Z30, Z2, K1, K1
	VPCMPUQ LE, Z23, Z1, K1, K1
	WORDS(0, Z2)
	VPXORQ  Z29, Z2, Z2

	// Drop a minus (K3), note a first zero (K4), and move the text to the top.
	VPANDQ    Z22, Z2, Z3
	VPCMPUQ   EQ, Z21, Z3, K3
	VPSRLQ    $8, Z2, K3, Z2
	VPSUBQ    Z31, Z1, K3, Z1
	VPTESTNMQ Z22, Z2, K4
	VPSUBQ    Z1, Z23, Z3
	VPSLLQ    $3, Z3, Z3
	VPSLLVQ   Z3, Z2, Z2

	// One byte (Z3, in the rows K5) may be no digit: a point that is not last.
	VPCMPUB   GT, Z28, Z2, K5
	VPMOVM2B  K5, Z3
	VPXORQ    Z20, Z2, Z4
	VPTESTNMQ Z3, Z4, K1, K1
	VPLZCNTQ  Z3, Z4
	VPTESTMQ  Z4, Z4, K1, K1
	VPSRLVQ   Z4, Z17, Z5
	VPSRLQ    $8, Z5, Z6
	VPTESTNMQ Z3, Z6, K1, K1
	VPTESTMQ  Z3, Z3, K5

	// Close the gap: under the mask Z5, take the byte below.
	VPSLLQ     $8, Z2, Z6
	VPTERNLOGQ $0xD8, Z5, Z6, Z2

	// Z4 counts the digits of the fraction, and Z1 the whole ones. Where there
	// is a first zero, it must be the only one, and it does not count.
	VPSRLQ.Z  $3, Z4, K5, Z4
	VPSUBQ    Z4, Z1, Z1
	VPSUBQ    Z31, Z1, K5, Z1
	VPCMPQ    GT, Z16, Z1, K1, K1
	VPSUBQ    Z31, Z1, K4, Z1
	VPTESTMQ  Z1, Z1, K4, K4
	KANDNB    K1, K4, K1
	VPCMPUQ   LE, Z24, Z1, K1, K1
	VPCMPUQ   LE, Z25, Z4, K1, K1

	VPMADDUBSW Z27, Z2, Z2
	VPMADDWD   Z19, Z2, Z2
	VPSRLQ     $32, Z2, Z3
	VPMULUDQ   Z18, Z2, Z2
	VPADDQ     Z3, Z2, Z2
	VPERMQ     Z26, Z4, Z4
	VPMULLQ    Z4, Z2, Z2
	VPSUBQ     Z2, Z16, K3, Z2
	STORE(Z2)
	JNZ        eight
	VZEROUPPER
	MOVQ       R9, left+56(FP)
	RET

// For each month from 1, its length in a byte. Then in two, the days from the
// first of March to its start.
DATA months<>+0(SB)/8, $0x1F1E1F1E1F1C1F00
DATA months<>+8(SB)/8, $0x0000001F1E1F1E1F
DATA months<>+16(SB)/8, $0x0000015101320000
DATA months<>+24(SB)/8, $0x007A005C003D001F
DATA months<>+32(SB)/8, $0x00F500D600B80099
DATA months<>+40(SB)/8, $0x0000000000000113
GLOBL months<>(SB), RODATA|NOPTR, $48

// func datesAVX512(data []byte, spans *Span, values *int64, rows uint64) (left uint64)
TEXT ·datesAVX512(SB), NOSPLIT, $0-56
	MOVQ      data_base+0(FP), SI
	MOVQ      data_len+8(FP), DX
	MOVQ      spans+24(FP), R8
	MOVQ      values+32(FP), DI
	MOVQ      rows+40(FP), BX
	START
	VPMOVZXBD months<>+0(SB), Z26
	VPMOVZXWD months<>+16(SB), Z25
	SPREAD($10, Z24)
	SPREAD($0x2D30302D30303030, Z23) // 0000-00-
	SPREAD($0xFF0000FF00000000, Z22) // its dashes
	SPREAD($0x00010064, Z21)         // the weights 100 and 1
	SPREAD($12, Z20)
	SPREAD($3, Z19)
	SPREAD($1461, Z18)               // the days of four years
	SPREAD($5243, Z17)               // 2^19 / 100
	SPREAD($719469, Z16)             // 0000-02-29 to 1970-01-01

eight:
	SPANS
	VPADDQ  Z24, Z0, Z2
	VPCMPUQ LE, Z30, Z2, K1, K1
	VPCMPUQ EQ, Z24, Z1, K1, K1
	WORDS(0, Z2)
	WORDS(2, Z3)

	// Z2 has the digits of the year and the month, and Z3 those of the day.
	VPXORQ    Z23, Z2, Z2
	VPTESTNMQ Z22, Z2, K1, K1
	VPXORQ    Z29, Z3, Z3
	VPSRLQ    $48, Z3, Z3
	VPMAXUB   Z2, Z3, Z4
	VPSUBUSB  Z28, Z4, Z4
	VPTESTNMQ Z4, Z4, K1, K1

	// Z2 is the year, Z4 the month and Z3 the day.
	VPSRLQ     $40, Z2, Z4
	VPMADDUBSW Z27, Z4, Z4
	VPMADDUBSW Z27, Z3, Z3
	VPMADDUBSW Z27, Z2, Z2
	VPMADDWD   Z21, Z2, Z2
	VPTESTMQ   Z2, Z2, K1, K1
	VPTESTMQ   Z3, Z3, K1, K1
	VPCMPUQ    LE, Z20, Z4, K1, K1
	VPERMD     Z26, Z4, Z5
	VPCMPUQ    LE, Z5, Z3, K1, K1

	// Years start in March, as in Days.
	VPCMPUQ  LT, Z19, Z4, K3
	VPSUBQ   Z31, Z2, K3, Z2
	VPERMD   Z25, Z4, Z4
	VPADDQ   Z4, Z3, Z3
	VPMULUDQ Z18, Z2, Z4
	VPSRLQ   $2, Z4, Z4
	VPADDQ   Z4, Z3, Z3
	VPMULUDQ Z17, Z2, Z2
	VPSRLQ   $19, Z2, Z4
	VPSUBQ   Z4, Z3, Z3
	VPSRLQ   $21, Z2, Z4
	VPADDQ   Z4, Z3, Z3
	VPSUBQ   Z16, Z3, Z3
	STORE(Z3)
	JNZ      eight
	VZEROUPPER
	MOVQ     R9, left+48(FP)
	RET
