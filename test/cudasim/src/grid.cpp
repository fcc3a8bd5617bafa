// Runs a kernel's threads as fibers. Blocks, warps and lanes go in shuffled order, and each warp runs alone
// to its next barrier, so a missing barrier reads what has not been written.
#include "grid.h"

#include <setjmp.h>
#include <signal.h>

#include <algorithm>
#include <cstring>
#include <numeric>
#include <random>
#include <vector>

#ifndef __x86_64__
#error "the simulator switches stacks for x86-64 only"
#endif

uint3 threadIdx, blockIdx, blockDim, gridDim;

extern char __start_shared_memory[], __stop_shared_memory[];

// Saves the registers that a call must keep on this stack, and resumes the other one.
extern "C" void switch_stack(void **save, void *resume);
asm(R"(.text
switch_stack:
    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
    pop %rax
    jmp *%rax
)");

namespace {

constexpr unsigned WARP = 32, MOST_THREADS = 1024, STACK_WORDS = 4096 + 24;  // the odd size spreads stacks over the cache

enum State { RUNNABLE, AT_WARP, AT_BLOCK, DONE };

struct Fiber {
    void *stack;
    State state;
    uint3 index;
    unsigned exchanges;
};

Fiber fibers[MOST_THREADS], *running;
alignas(64) void *stacks[MOST_THREADS][STACK_WORDS];
void *scheduler;
const Kernel *kernel;
const void *argument;
uint64_t exchanged[2][MOST_THREADS];  // a lane may be one exchange ahead of the others
bool gathering_flag, gathered_flag, partial_mask;
std::minstd_rand shuffler;

void yield(State state) {
    running->state = state;
    switch_stack(&running->stack, scheduler);
}

void start_fiber() {
    kernel->run(argument);
    yield(DONE);
}

// Runs a warp until its lanes are all done or at the block's barrier. It fails if only some of them exchange.
bool run_warp(Fiber *lanes, unsigned count) {
    for (;;) {
        unsigned exchanging = 0;
        const unsigned first = shuffler(), step = shuffler() | 1;
        for (unsigned i = 0; i < WARP; i++) {
            const unsigned lane = (first + i * step) % WARP;
            if (lane >= count || lanes[lane].state == DONE || lanes[lane].state == AT_BLOCK) continue;
            running = lanes + lane;
            threadIdx = running->index;
            switch_stack(&scheduler, running->stack);
            exchanging += running->state == AT_WARP;
        }
        if (exchanging == 0) return true;
        if (exchanging != WARP || partial_mask) return false;
    }
}

bool run_block(unsigned threads) {
    memset(__start_shared_memory, 0xff, __stop_shared_memory - __start_shared_memory);
    for (unsigned i = 0; i < threads; i++) {
        void **top = stacks[i] + STACK_WORDS - 2;  // as a call would leave it, once the address is popped
        *top = reinterpret_cast<void *>(start_fiber);
        fibers[i] = {top - 6, RUNNABLE, {i % blockDim.x, i / blockDim.x % blockDim.y, i / blockDim.x / blockDim.y}, 0};
    }
    unsigned order[MOST_THREADS / WARP];
    const unsigned warps = (threads + WARP - 1) / WARP;
    std::iota(order, order + warps, 0);
    for (bool waiting = true; waiting;) {
        std::shuffle(order, order + warps, shuffler);
        gathering_flag = false;
        for (unsigned i = 0; i < warps; i++)
            if (!run_warp(fibers + order[i] * WARP, std::min(WARP, threads - order[i] * WARP))) return false;
        gathered_flag = gathering_flag;
        waiting = false;
        for (unsigned i = 0; i < threads; i++)
            if (fibers[i].state == AT_BLOCK) fibers[i].state = RUNNABLE, waiting = true;
    }
    return true;
}

// A bad address raises SIGSEGV, and the compiler turns a misaligned one into SIGILL.
// Outside a kernel, both belong to the Go runtime.
__attribute__((tls_model("initial-exec"))) thread_local sigjmp_buf *escape;
struct sigaction earlier_handlers[NSIG];

void on_signal(int number, siginfo_t *info, void *context) {
    if (escape) siglongjmp(*escape, number);
    earlier_handlers[number].sa_sigaction(number, info, context);
}

bool catch_signals() {
    struct sigaction action = {};
    action.sa_sigaction = on_signal;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART;
    sigfillset(&action.sa_mask);
    for (int number : {SIGSEGV, SIGILL}) sigaction(number, &action, &earlier_handlers[number]);
    return true;
}

Fault run_blocks() {
    std::vector<unsigned> order(gridDim.x * gridDim.y * gridDim.z);
    std::iota(order.begin(), order.end(), 0);
    std::shuffle(order.begin(), order.end(), shuffler);
    for (unsigned i : order) {
        blockIdx = {i % gridDim.x, i / gridDim.x % gridDim.y, i / gridDim.x / gridDim.y};
        if (!run_block(blockDim.x * blockDim.y * blockDim.z)) return Fault::DIVERGENCE;
    }
    return Fault::NONE;
}

}  // namespace

bool block_barrier(bool flag) {
    gathering_flag |= flag;
    yield(AT_BLOCK);
    return gathered_flag;
}

const uint64_t *warp_exchange(uint64_t value, unsigned mask, unsigned *lane) {
    const unsigned thread = running - fibers;
    uint64_t *values = exchanged[running->exchanges++ % 2];
    values[thread] = value;
    partial_mask |= mask != ~0u;
    yield(AT_WARP);
    *lane = thread % WARP;
    return values + thread / WARP * WARP;
}

Fault run_grid(const Kernel &k, uint3 grid, uint3 block, const void *a) {
    [[maybe_unused]] static const bool catching = catch_signals();
    kernel = &k, argument = a, gridDim = grid, blockDim = block, partial_mask = false;
    sigjmp_buf here;
    const int signal = sigsetjmp(here, 1);
    escape = &here;
    const Fault fault = signal == 0 ? run_blocks() : signal == SIGILL ? Fault::ALIGNMENT : Fault::ADDRESS;
    escape = nullptr;
    return fault;
}
