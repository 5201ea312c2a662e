#include "textflag.h"

// clock_gettime, by the C convention: DI is the clock, and SI the timespec.
TEXT shiftedClock<>(SB), NOSPLIT|NOFRAME, $0
	MOVQ  ·realClock(SB), AX
	TESTL DI, DI // CLOCK_REALTIME is 0
	JEQ   wall
	JMP   AX

wall:
	PUSHQ SI
	CALL  AX
	POPQ  SI
	MOVQ  ·seconds(SB), CX
	MOVQ  (CX), CX
	ADDQ  CX, (SI)
	RET

TEXT ·shiftedClockAddress(SB), NOSPLIT, $0-8
	LEAQ shiftedClock<>(SB), AX
	MOVQ AX, ret+0(FP)
	RET
