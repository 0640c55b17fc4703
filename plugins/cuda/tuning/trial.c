#include "tuning/trial.h"

#include "tuning/sample.h"

#include <math.h>
#include <time.h>

typedef struct trial {
    emitter to;
    const span *real;
    sample made;
    CUevent start, stop;
} trial;

/* Waits for all that is queued, but not for ever. */
static void wait_for_device(trial *test) {
    emitter *to = &test->to;
    rt_context *context = to->context;
    EMIT_CALL(to, cuEventRecord, test->stop, context->stream);
    const double deadline = rt_clock_seconds() + context->tuner.most_seconds;
    while (to->status == RT_OK) {
        const bool is_late = rt_clock_seconds() > deadline;
        const CUresult result = context->driver.cuEventQuery(test->stop);
        if (result != CUDA_ERROR_NOT_READY) {
            to->status = driver_check(&context->driver, result, "cuEventQuery", to->error);
            return;
        }
        if (is_late) {
            context->is_lost = true;
            to->status = RT_FAIL(to->error, RT_ERROR_INTERNAL, "it did not end in %g s",
                                 context->tuner.most_seconds);
        }
        nanosleep(&(struct timespec){.tv_nsec = 20000}, NULL);
    }
}

/* Testing */

static deviation measure_deviation(trial *test, const region *part) {
    enum { MOST_BLOCKS = 1024, NUMBERS_A_THREAD = 64 };
    emitter *to = &test->to;
    const uint64_t offset = part->offset + part->skipped_bytes;
    compare_arguments arguments = {sample_address(&test->made, 0, offset),
                                   sample_address(&test->made, EXPECTED, offset),
                                   part->compared,
                                   part->width,
                                   part->skipped_columns,
                                   part->dtype,
                                   address_of(to->context->workspace, 0)};
    const int64_t threads = divide_up(part->compared, NUMBERS_A_THREAD);
    const grid shape = {smaller(divide_up(threads, BLOCK), MOST_BLOCKS), 1,
                        smaller(round_up(threads, WARP), BLOCK), FOLD_BYTES};
    LAUNCH(to, "compare", shape, arguments);
    deviation by_block[MOST_BLOCKS];
    if (to->status == RT_OK) {
        to->status = cuda_read(to->context, to->context->workspace, 0, by_block,
                               (size_t)shape.blocks * sizeof *by_block, to->error);
    }
    deviation all = {0};
    for (int64_t i = 0; i < shape.blocks && to->status == RT_OK; i++) {
        all.largest_error = fmaxf(all.largest_error, by_block[i].largest_error);
        all.largest = fmaxf(all.largest, by_block[i].largest);
        all.squared_error += by_block[i].squared_error;
        all.squared += by_block[i].squared;
    }
    return all;
}

/* No number may be far out, and nor may they be as a whole. A few may all be near 0 by chance, so
 * they are held to the size of the inputs. */
static void judge(trial *test, entrant *own) {
    enum { FEW = 256 };
    for (size_t i = 0; i < test->made.region_count; i++) {
        const region *part = &test->made.regions[i];
        if (part->compared == 0) {
            continue;
        }
        const deviation found = measure_deviation(test, part);
        const bool is_few = part->compared < FEW;
        const float largest = fmaxf(found.largest, is_few ? 1 : 0x1p-100F);
        const float whole =
            is_few ? 0 : 2 * sqrtf(found.squared_error / fmaxf(found.squared, 0x1p-100F));
        const float error = fmaxf(found.largest_error / largest, whole);
        if (!(error <= part->bound)) {
            own->result = FAILED;
            snprintf(own->reason, sizeof own->reason,
                     part->with == GUARD ? "it writes past its output"
                                         : "its error is %.2g, and the bound is %g",
                     error, part->bound);
        }
    }
}

/* After an error, it waits again to see whether the device still works. If so, only this entrant
 * is out. */
static void take_failure(trial *test, entrant *own) {
    emitter *to = &test->to;
    if (to->status == RT_OK) {
        return;
    }
    snprintf(own->reason, sizeof own->reason, "%.150s", to->error->message);
    if (!to->context->is_lost) {
        to->status = RT_OK;
        wait_for_device(test);
    }
    own->result = to->status == RT_OK ? FAILED : BROKE;
}

static void test_entrant(trial *test, entrant *own) {
    emitter *to = &test->to;
    sample_fill(to, &test->made, 0, true);
    wait_for_device(test);
    if (to->status != RT_OK) {
        return;
    }
    own->result = sample_emit(to, &test->made, 0, own->kernel, test->real) ? PASSED : UNSUITED;
    wait_for_device(test);
    take_failure(test, own);
    if (own->result == PASSED) {
        judge(test, own);
    }
    if (own->result == FAILED) {
        /* It may have written over the inputs. */
        sample_fill(to, &test->made, 0, false);
    }
}

/* Timing */

/* The least time of a graph of so many runs, which go round the copies. A graph leaves out what the
 * host takes to launch them, as the job's will. */
static double time_runs(trial *test, const candidate *kernel, int64_t runs, int32_t rounds) {
    emitter *to = &test->to;
    const rt_context *context = to->context;
    emit_capture(to);
    for (int64_t run = 0; run < runs; run++) {
        sample_emit(to, &test->made, run % test->made.copies, kernel, test->real);
    }
    CUgraphExec graph = emit_graph(to);
    double least = INFINITY;
    for (int32_t round = 0; round < rounds; round++) {
        float milliseconds = INFINITY;
        EMIT_CALL(to, cuEventRecord, test->start, context->stream);
        EMIT_CALL(to, cuGraphLaunch, graph, context->stream);
        wait_for_device(test);
        EMIT_CALL(to, cuEventElapsedTime, &milliseconds, test->start, test->stop);
        least = fmin(least, milliseconds / 1e3);
    }
    if (graph != NULL && !context->is_lost) {
        context->driver.cuGraphExecDestroy(graph);
    }
    return least / (double)runs;
}

/* A short kernel is run again for about a millisecond, three times. */
static void time_entrant(trial *test, entrant *own) {
    enum { MOST_RUNS = 32, ROUNDS = 3 };
    static const double enough = 1e-3;
    own->seconds = time_runs(test, own->kernel, 1, 1);
    if (own->seconds < enough) {
        const double runs = fmin(ceil(enough / fmax(own->seconds, 1e-9)), MOST_RUNS);
        own->seconds = time_runs(test, own->kernel, (int64_t)runs, ROUNDS);
    }
    take_failure(test, own);
}

static bool contends(const entrant *own) {
    return own->result == PASSED && own->kernel->variant != PLAIN;
}

static void run_entrants(trial *test, entrant *entrants, size_t count) {
    emitter *to = &test->to;
    entrant *last = &entrants[count - 1];
    /* The job's own queue may be long, and is no entrant's fault. */
    EMIT_CALL(to, cuStreamSynchronize, to->context->stream);
    sample_fill(to, &test->made, 0, false);
    sample_fill(to, &test->made, EXPECTED, true);
    const bool has_reference = sample_emit(to, &test->made, EXPECTED, last->kernel, test->real);
    EMIT_CALL(to, cuStreamSynchronize, to->context->stream);
    last->result = PASSED;
    size_t contenders = contends(last);
    for (entrant *own = entrants; has_reference && own < last && to->status == RT_OK; own++) {
        test_entrant(test, own);
        contenders += contends(own);
    }
    if (contenders < 2 || !to->context->tuner.times) {
        return;
    }
    for (int64_t copy = 1; copy < test->made.copies; copy++) {
        sample_fill(to, &test->made, copy, false);
    }
    for (entrant *own = entrants; own <= last && to->status == RT_OK; own++) {
        if (contends(own)) {
            time_entrant(test, own);
        }
    }
}

rt_status trial_run(rt_context *context, const operation *op, const span *real, entrant *entrants,
                    size_t count, rt_error *error) {
    trial test = {.to = {context, error, .status = RT_OK}, .real = real};
    emitter *to = &test.to;
    to->status = sample_make(context, op, real, &test.made, error);
    EMIT_CALL(to, cuEventCreate, &test.start, CU_EVENT_DEFAULT);
    EMIT_CALL(to, cuEventCreate, &test.stop, CU_EVENT_DEFAULT);
    if (to->status == RT_OK) {
        run_entrants(&test, entrants, count);
    }
    if (!context->is_lost) {
        cuda_destroy_event(context, test.start);
        cuda_destroy_event(context, test.stop);
        cuda_release(context, test.made.buffer);
    }
    return to->status;
}
