/* Stacks that take turns. swapcontext would make two system calls a switch, and a test makes
 * millions. */
#ifndef RT_HARNESS_FIBER_HPP
#define RT_HARNESS_FIBER_HPP

namespace harness {

struct fiber {
    void *registers[5]; /* as __builtin_setjmp keeps them */
};

/* Gives the fiber a stack. The first switch to it calls `body`, which never returns. */
void fiber_make(fiber &made, void (*body)());
void fiber_switch(fiber &from, fiber &to);

} // namespace harness

#endif
