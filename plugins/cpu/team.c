/* The team's barrier. libgomp's spins for milliseconds, so on a busy machine every step would cost
 * a time slice, spent waiting for a thread that has no core. This one soon gives its core up. */
#include "team.h"

#include "rt/observer.h"

#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { LOOKS_FOR_EACH_CLOCK = 64 };

/* Longer than the threads of a short step differ by, and much shorter than a time slice. */
static const double spin_seconds = 100e-6;

static bool is_shut(const cpu_gate *gate, uint32_t round) { return gate->round == round; }

static void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static bool opens_soon(const cpu_gate *gate, uint32_t round) {
    for (double end = 0;;) {
        for (int32_t look = 0; look < LOOKS_FOR_EACH_CLOCK; look++) {
            if (!is_shut(gate, round)) {
                return true;
            }
            relax();
        }
        const double now = rt_clock_seconds();
        if (end == 0) {
            end = now + spin_seconds;
        } else if (now > end) {
            return false;
        }
    }
}

/* All the accesses are sequentially consistent, so the last thread sees a sleeper, or the sleeper
 * sees the new round. */
void gate_pass(cpu_gate *gate, int32_t threads) {
    const uint32_t round = gate->round;
    if (++gate->arrived == threads) {
        atomic_store_explicit(&gate->arrived, 0, memory_order_relaxed);
        gate->round = round + 1;
        if (gate->sleepers > 0) {
            syscall(SYS_futex, &gate->round, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
        }
    } else if (!opens_soon(gate, round)) {
        gate->sleepers++;
        while (is_shut(gate, round)) {
            syscall(SYS_futex, &gate->round, FUTEX_WAIT_PRIVATE, round, NULL, NULL, 0);
        }
        gate->sleepers--;
    }
}
