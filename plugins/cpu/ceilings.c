/* The machine's peak arithmetic and memory rates, with all the device's threads at work. Each is
 * the best of many short trials, since noise only ever slows one. */
#include "cpu.h"

#include <math.h>

enum { ROUNDS = 2000000, PATTERNS = 8, SWEEP_UNIT = 1 << 16 };

static const double seconds_for_each = 0.4;

typedef struct trial {
    const cpu_level *level;
    rt_dtype dtype;
    double flops; /* of one share */
    const char *data;
    size_t bytes; /* of one share */
    int32_t streams;
    bool prefetch;
} trial;

static void spin(void *context, cpu_worker *worker) {
    trial *of = context;
    const double flops = of->level->spin(of->dtype, ROUNDS);
    if (worker->index == 0) {
        of->flops = flops;
    }
}

static void sweep(void *context, cpu_worker *worker) {
    const trial *of = context;
    const uint32_t sum = of->level->sweep(of->data + (size_t)worker->index * of->bytes, of->bytes,
                                          of->streams, of->prefetch);
    __asm__ volatile("" : : "r"(sum));
}

static double shares_a_second(const rt_context *context, team_work *work, trial *of) {
    const double start = rt_clock_seconds();
    team_run(context->team, work, of, 1);
    return context->threads / (rt_clock_seconds() - start);
}

rt_status cpu_measure(rt_context *context, rt_precision precision, rt_ceilings *ceilings,
                      rt_error *error) {
    trial of = {context->level, .dtype = rt_precision_dtype(precision)};
    double end = rt_clock_seconds() + seconds_for_each;
    do {
        const double rate = shares_a_second(context, spin, &of);
        ceilings->flops_per_second = fmax(ceilings->flops_per_second, rate * of.flops);
    } while (rt_clock_seconds() < end);
    /* Far more than the caches hold, if there is room. */
    const int64_t wanted = larger(INT64_C(512) << 20, (INT64_C(32) << 20) * context->threads);
    const int64_t bytes = smaller(wanted, (int64_t)(machine_free_bytes() / 2));
    const size_t share = (size_t)round_up(bytes / context->threads + 1, SWEEP_UNIT);
    rt_buffer *buffer;
    RT_TRY(cpu_allocate(context, share * (size_t)context->threads, &buffer, error));
    memset(buffer, 1, share * (size_t)context->threads);
    /* Processors differ in the pattern that they read fastest. */
    end = rt_clock_seconds() + seconds_for_each;
    for (int32_t i = 0; i < PATTERNS || rt_clock_seconds() < end; i++) {
        of = (trial){context->level, .data = (const char *)buffer, .bytes = share,
                     .streams = 1 << (i % 4), .prefetch = i / 4 % 2 == 1};
        const double rate = shares_a_second(context, sweep, &of) * (double)share;
        ceilings->bytes_per_second = fmax(ceilings->bytes_per_second, rate);
    }
    cpu_release(context, buffer);
    return RT_OK;
}
