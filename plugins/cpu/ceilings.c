/* The machine's peak arithmetic and memory rates, with all the device's threads at work. Each is
 * the best of many short trials, since noise only ever slows one. */
#include "cpu.h"

#include <math.h>
#include <omp.h>

enum { ROUNDS = 2000000, PATTERNS = 8, SWEEP_UNIT = 1 << 16 };

static const double seconds_for_each = 0.4;

static double arithmetic_rate(const rt_context *context, rt_dtype dtype) {
    double flops = 0;
    const double start = omp_get_wtime();
#pragma omp parallel num_threads(context->threads) reduction(+ : flops)
    flops += context->level->spin(dtype, ROUNDS);
    return flops / (omp_get_wtime() - start);
}

static double memory_rate(const rt_context *context, const char *data, size_t share,
                          int32_t streams, bool prefetch) {
    const double start = omp_get_wtime();
#pragma omp parallel for num_threads(context->threads) schedule(static)
    for (int32_t thread = 0; thread < context->threads; thread++) {
        const uint32_t sum =
            context->level->sweep(data + (size_t)thread * share, share, streams, prefetch);
        __asm__ volatile("" : : "r"(sum));
    }
    return (double)share * context->threads / (omp_get_wtime() - start);
}

rt_status cpu_measure(rt_context *context, rt_precision precision, rt_ceilings *ceilings,
                      rt_error *error) {
    const rt_dtype dtype = rt_precision_dtype(precision);
    double end = omp_get_wtime() + seconds_for_each;
    do {
        ceilings->flops_per_second =
            fmax(ceilings->flops_per_second, arithmetic_rate(context, dtype));
    } while (omp_get_wtime() < end);
    /* Far more than the caches hold, if there is room. */
    const int64_t wanted = larger(INT64_C(512) << 20, (INT64_C(32) << 20) * context->threads);
    const int64_t bytes = smaller(wanted, (int64_t)(machine_free_bytes() / 2));
    const size_t share = (size_t)round_up(bytes / context->threads + 1, SWEEP_UNIT);
    rt_buffer *buffer;
    RT_TRY(cpu_allocate(context, share * (size_t)context->threads, &buffer, error));
    memset(buffer, 1, share * (size_t)context->threads);
    /* Processors differ in the pattern that they read fastest. */
    end = omp_get_wtime() + seconds_for_each;
    for (int32_t trial = 0; trial < PATTERNS || omp_get_wtime() < end; trial++) {
        const double rate =
            memory_rate(context, (const char *)buffer, share, 1 << (trial % 4), trial / 4 % 2 == 1);
        ceilings->bytes_per_second = fmax(ceilings->bytes_per_second, rate);
    }
    cpu_release(context, buffer);
    return RT_OK;
}
