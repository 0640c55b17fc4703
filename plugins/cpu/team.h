/* How the threads of a team share a step's work. */
#ifndef RT_CPU_TEAM_H
#define RT_CPU_TEAM_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* Two cache lines apart, since processors fetch lines in pairs. */
typedef struct cpu_counter {
    _Alignas(128) _Atomic int64_t taken;
} cpu_counter;

/* Where the threads meet. It starts as zeros. */
typedef struct cpu_gate {
    _Alignas(128) _Atomic int32_t arrived;
    _Alignas(128) _Atomic uint32_t round;
    _Atomic int32_t sleepers;
} cpu_gate;

/* Returns when that many threads have called it. */
void gate_pass(cpu_gate *gate, int32_t threads);

typedef struct cpu_worker {
    int32_t index, count;
    cpu_gate *gate;
    /* Two sets of `count` counters, zero at the start. Queues take the sets in turn, and each
     * clears the set of the next. */
    cpu_counter *counters;
    int32_t turn;
} cpu_worker;

typedef struct cpu_range {
    int64_t begin, end;
} cpu_range;

static inline cpu_range team_part(int64_t total, int64_t index, int64_t count) {
    return (cpu_range){total * index / count, total * (index + 1) / count};
}

/* An even share, for light work. */
static inline cpu_range team_share(const cpu_worker *worker, int64_t total) {
    return team_part(total, worker->index, worker->count);
}

static inline void team_barrier(const cpu_worker *worker) {
    if (worker->count > 1) {
        gate_pass(worker->gate, worker->count);
    }
}

/* For heavy work. A thread goes through its even share in order, so it knows what to prefetch, and
 * then helps with the others', so a slowed core holds nobody up. A step may open one queue, and
 * then every thread must. */
typedef struct cpu_queue {
    cpu_counter *counters;
    int64_t total;
    int32_t count, owner, owners_left;
} cpu_queue;

static inline cpu_queue queue_open(cpu_worker *worker, int64_t total) {
    cpu_counter *current = worker->counters + (int64_t)worker->turn * worker->count;
    worker->turn = 1 - worker->turn;
    cpu_counter *next = worker->counters + (int64_t)worker->turn * worker->count;
    atomic_store_explicit(&next[worker->index].taken, 0, memory_order_relaxed);
    return (cpu_queue){current, total, worker->count, worker->index, worker->count};
}

static inline bool queue_take(cpu_queue *queue, int64_t *item) {
    for (; queue->owners_left > 0; queue->owners_left--) {
        const cpu_range part = team_part(queue->total, queue->owner, queue->count);
        _Atomic int64_t *taken = &queue->counters[queue->owner].taken;
        if (part.begin + atomic_load_explicit(taken, memory_order_relaxed) < part.end) {
            *item = part.begin + atomic_fetch_add_explicit(taken, 1, memory_order_relaxed);
            if (*item < part.end) {
                return true;
            }
        }
        queue->owner = (queue->owner + 1) % queue->count;
    }
    return false;
}

#endif
