/* Built without sanitizers or control-flow protection, which cannot follow the jumps. */
#include "fiber.hpp"

#include "machine.hpp"

#include <sys/mman.h>
#include <ucontext.h>

namespace harness {

static fiber maker;
static fiber *being_made;
static void (*its_body)();

[[noreturn]] __attribute__((noinline)) static void jump(fiber &to) {
    __builtin_longjmp(to.registers, 1);
}

/* A caller that could see its body would think that most registers survive it. */
__attribute__((noipa)) void fiber_switch(fiber &from, fiber &to) {
    if (__builtin_setjmp(from.registers) == 0) {
        jump(to);
    }
}

static void begin() {
    void (*body)() = its_body;
    fiber_switch(*being_made, maker);
    body();
}

void fiber_make(fiber &made, void (*body)()) {
    constexpr size_t STACK = 256 << 10;
    constexpr size_t GUARD = 64 << 10;
    void *stack = mmap(nullptr, STACK, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (stack == MAP_FAILED || mprotect(stack, GUARD, PROT_NONE) != 0) {
        fault("cannot map a stack");
    }
    /* Stacks that all began at one offset in a page would fight over a few sets of the cache. */
    static size_t stagger;
    stagger = (stagger + 1088) % GUARD;
    static ucontext_t start;
    getcontext(&start);
    start.uc_stack = {stack, 0, STACK - stagger};
    makecontext(&start, begin, 0);
    being_made = &made;
    its_body = body;
    if (__builtin_setjmp(maker.registers) == 0 && setcontext(&start) != 0) {
        fault("cannot start a fiber");
    }
}

} // namespace harness
