package ring

/*
#cgo CFLAGS: -O2 -Wall -Wextra -Werror -Wno-unused-parameter
#cgo noescape add_floats
#cgo nocallback add_floats

#include <stddef.h>

// The loop is bound by memory, so the baseline vectors (SSE2, NEON) are wide enough.
typedef float floats4 __attribute__((vector_size(16), aligned(4), may_alias));

static void add_floats(float *restrict sum, const float *restrict term, size_t count) {
	size_t i = 0;
#pragma GCC unroll 4
	for (; i + 4 <= count; i += 4)
		*(floats4 *)(sum + i) += *(const floats4 *)(term + i);
	for (; i < count; i++)
		sum[i] += term[i];
}
*/
import "C"

// add adds term to sum, which is as long.
func add(sum, term []float32) {
	if len(sum) > 0 {
		C.add_floats((*C.float)(&sum[0]), (*C.float)(&term[0]), C.size_t(len(sum)))
	}
}
