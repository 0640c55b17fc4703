/* The device's threads, and how they divide a job.
 *
 * A job is a row of steps, and a step has one share for each thread that was asked for. All the
 * shares of a step end before the next step begins. A thread takes its own share, and then any that
 * has not been started. So a thread that is asleep, or has no core, holds nobody up. */
#ifndef RT_CPU_TEAM_H
#define RT_CPU_TEAM_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Two cache lines apart, since processors fetch lines in pairs. */
typedef struct cpu_share {
    _Alignas(128) _Atomic uint32_t claimed; /* the last round in which a thread took it */
    _Atomic int64_t taken[2];               /* of its part of a queue, in alternate rounds */
} cpu_share;

typedef struct cpu_worker {
    int32_t index, count; /* of the shares */
    size_t step;
    /* A step whose shares need each other's results has several phases. Every share sets
     * `has_more`, and is called again with the next phase when all have returned. */
    int32_t phase;
    bool has_more;
    cpu_share *shares;
    int32_t turn; /* which of `taken` is in use */
} cpu_worker;

typedef struct cpu_team cpu_team;
typedef void team_work(void *context, cpu_worker *worker);

/* NULL if there is no memory. At most `processors` threads run, the caller's among them. */
cpu_team *team_open(int32_t shares, int32_t processors);
void team_close(cpu_team *team);

/* Returns when every step is done. A team runs one job at a time. */
void team_run(cpu_team *team, team_work *work, void *context, size_t steps);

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

/* For heavy work. A thread goes through its even share in order, so it knows what to prefetch, and
 * then helps with the others'. A phase may open one queue. */
typedef struct cpu_queue {
    const cpu_worker *worker;
    int64_t total;
    int32_t owner, owners_left;
} cpu_queue;

static inline cpu_queue queue_open(const cpu_worker *worker, int64_t total) {
    return (cpu_queue){worker, total, worker->index, worker->count};
}

static inline bool queue_take(cpu_queue *queue, int64_t *item) {
    const cpu_worker *worker = queue->worker;
    for (; queue->owners_left > 0; queue->owners_left--) {
        const cpu_range part = team_part(queue->total, queue->owner, worker->count);
        _Atomic int64_t *taken = &worker->shares[queue->owner].taken[worker->turn];
        if (part.begin < part.end &&
            part.begin + atomic_load_explicit(taken, memory_order_relaxed) < part.end) {
            *item = part.begin + atomic_fetch_add_explicit(taken, 1, memory_order_relaxed);
            if (*item < part.end) {
                return true;
            }
        }
        queue->owner = (queue->owner + 1) % worker->count;
    }
    return false;
}

#endif
