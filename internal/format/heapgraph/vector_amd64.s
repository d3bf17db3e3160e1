// The two innermost loops of numbers.go, in AVX2. The tests run both versions.

#include "textflag.h"

#define FILL(value, X, Y) MOVQ $value, DX; VMOVQ DX, X; VPBROADCASTQ X, Y

// Writes the position of the lowest comma of R8, and clears its bit.
#define COMMA(offset) TZCNTQ R8, DX; ADDL BX, DX; MOVL DX, offset(R9); BLSRQ R8, R8

// func vectorCommas(buf *byte, at, blocks int, list *uint32) (count int)
TEXT ·vectorCommas(SB), NOSPLIT, $0-40
	MOVQ buf+0(FP), AX
	MOVQ at+8(FP), BX
	MOVQ blocks+16(FP), CX
	MOVQ list+24(FP), DI
	FILL(0x2c2c2c2c2c2c2c2c, X2, Y2)

block:
	DECQ      CX
	JLT       done
	VPCMPEQB  (AX)(BX*1), Y2, Y0
	VPCMPEQB  32(AX)(BX*1), Y2, Y1
	VPMOVMSKB Y0, R8
	VPMOVMSKB Y1, R9
	SHLQ      $32, R9
	ORQ       R9, R8
	POPCNTQ   R8, R10
	MOVQ      DI, R9
	LEAQ      (DI)(R10*4), DI

eight:
	COMMA(0); COMMA(4); COMMA(8); COMMA(12); COMMA(16); COMMA(20); COMMA(24); COMMA(28)
	ADDQ $32, R9
	CMPQ R9, DI
	JLO  eight
	ADDQ $64, BX
	JMP  block

done:
	SUBQ list+24(FP), DI
	SHRQ $2, DI
	MOVQ DI, count+32(FP)
	VZEROUPPER
	RET

// func vectorNumbers(buf *window, commas []uint32, values []uint64) (count int)
TEXT ·vectorNumbers(SB), NOSPLIT, $0-64
	MOVQ buf+0(FP), AX
	MOVQ commas_base+8(FP), SI
	MOVQ commas_len+16(FP), CX
	MOVQ values_base+32(FP), DI
	SUBQ $5, CX
	XORQ BX, BX
	FILL(0x0a0a0a0a0a0a0a0a, X7, Y7)   // newlines
	FILL(9, X8, Y8)
	FILL(7, X9, Y9)
	FILL(0x3030303030303030, X10, Y10) // zeros
	FILL(0x0909090909090909, X11, Y11)
	FILL(0x010a010a010a010a, X12, Y12) // bytes of 10 and 1
	FILL(0x0001006400010064, X13, Y13) // words of 100 and 1
	FILL(10000, X14, Y14)

four:
	CMPQ BX, CX
	JGT  done
	MOVL (SI)(BX*4), R8
	MOVL 4(SI)(BX*4), R9
	MOVL 8(SI)(BX*4), R10
	MOVL 12(SI)(BX*4), R11
	MOVL 16(SI)(BX*4), R12

	// Y0: the first eight bytes of each number.
	VMOVQ       1(AX)(R8*1), X0
	VPINSRQ     $1, 1(AX)(R9*1), X0, X0
	VMOVQ       1(AX)(R10*1), X1
	VPINSRQ     $1, 1(AX)(R11*1), X1, X1
	VINSERTI128 $1, X1, Y0, Y0

	// Y2: -1 for each that ends in a newline.
	VPINSRB   $0, -1(AX)(R9*1), X7, X2
	VPINSRB   $1, -1(AX)(R10*1), X2, X2
	VPINSRB   $2, -1(AX)(R11*1), X2, X2
	VPINSRB   $3, -1(AX)(R12*1), X2, X2
	VPCMPEQB  X7, X2, X2
	VPMOVSXBQ X2, Y2

	// Y3: by how many digits each falls short of eight.
	VPMOVZXDQ (SI)(BX*4), Y3
	VPMOVZXDQ 4(SI)(BX*4), Y4
	VPSUBQ    Y4, Y3, Y3
	VPSUBQ    Y2, Y3, Y3
	VPADDQ    Y8, Y3, Y3

	// Y0: the digits, with zeros before them. Stop at a length or a digit out of range.
	VPANDN   Y3, Y9, Y4
	VPSLLQ   $3, Y3, Y3
	VPXOR    Y10, Y0, Y0
	VPSLLVQ  Y3, Y0, Y0
	VPSUBUSB Y11, Y0, Y5
	VPOR     Y5, Y4, Y4
	VPTEST   Y4, Y4
	JNZ      done

	// As joinDigits.
	VPMADDUBSW Y12, Y0, Y0
	VPMADDWD   Y13, Y0, Y0
	VPMULUDQ   Y14, Y0, Y1
	VPSRLQ     $32, Y0, Y0
	VPADDQ     Y1, Y0, Y0
	VMOVDQU    Y0, (DI)(BX*8)
	ADDQ       $4, BX
	JMP        four

done:
	MOVQ BX, count+56(FP)
	VZEROUPPER
	RET
