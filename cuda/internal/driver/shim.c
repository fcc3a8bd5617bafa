//go:build gpu

// Lets a binary that links gorgonia.org/cu start without a driver.
//
// cu links with -lcuda, which finds our empty stub/libcuda.a. The functions that it names are defined here,
// hidden from other libraries, as jumps through a table that is filled once libcuda.so.1 has been loaded.
#include <cuda.h>

#include "functions.h"

#define QUOTED(text) #text
#define SYMBOL(name) QUOTED(name)

#if defined(__x86_64__)
#define JUMP_THROUGH(slot) "jmp *" slot "(%rip)"
#elif defined(__aarch64__)
#define JUMP_THROUGH(slot) "adrp x16, " slot "\nldr x16, [x16, :lo12:" slot "]\nbr x16"
#else
#error "CUDA needs x86-64 or arm64"
#endif

#define DEFINE(symbol, slot) \
    __asm__(".pushsection .text\n.balign 4\n.globl " symbol "\n.hidden " symbol "\n.type " symbol ", %function\n" \
            symbol ":\n" JUMP_THROUGH(slot) "\n.popsection");

#define HIDDEN __attribute__((visibility("hidden")))

static CUresult unavailable(void) { return CUDA_ERROR_NOT_INITIALIZED; }
HIDDEN void *goyolox_unused_slot = unavailable;

#define DEFINE_USED(name) \
    HIDDEN void *goyolox_slot_##name = unavailable; \
    DEFINE(SYMBOL(name), "goyolox_slot_" #name)
#define DEFINE_UNUSED(name) DEFINE(SYMBOL(name), "goyolox_unused_slot")
USED_FUNCTIONS(DEFINE_USED)
UNUSED_FUNCTIONS(DEFINE_UNUSED)

// cu calls this as the program starts, and exits if it fails. The real one is called when a GPU is wanted.
HIDDEN CUresult cuInit(unsigned int flags) {
    (void)flags;
    return CUDA_SUCCESS;
}

// Returns the symbol of the used function with that index, and its slot; or null, past the last.
const char *goyolox_driver_function(int index, void ***slot) {
#define ENTRY(name) {SYMBOL(name), &goyolox_slot_##name},
    static const struct {
        const char *symbol;
        void **slot;
    } entries[] = {USED_FUNCTIONS(ENTRY){0, 0}};
    *slot = entries[index].slot;
    return entries[index].symbol;
}
