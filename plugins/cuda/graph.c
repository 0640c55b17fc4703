/* An executable is a CUDA graph, captured from the launches of its steps. */
#include "tuning/operations.h"

#include <stdlib.h>

struct rt_executable {
    CUgraphExec graph;
    /* If it is timed, an event before each step and one after the last. There is none between steps
     * that are joined. */
    size_t mark_count;
    CUevent marks[];
};

/* All is chosen first, since a trial cannot run during a capture. */
static rt_status capture(rt_context *context, const rt_step *const *steps, size_t count,
                         rt_executable *made, rt_error *error) {
    step_kernels *chosen = calloc(count + 1, sizeof *chosen);
    emitter to = {context, error, .marks = made->mark_count > 0 ? made->marks : NULL};
    to.status = chosen != NULL ? choose_kernels(context, steps, count, chosen, error)
                               : RT_FAIL_MEMORY(error);
    if (to.status == RT_OK) {
        emit_capture(&to);
        emit_mark(&to, 0);
        for (size_t at = 0; at < count; at += chosen[at].count) {
            const step_kernels *own = &chosen[at];
            to.marks = made->mark_count > 0 ? made->marks + at + 1 : NULL;
            if (!emit_candidate(&to, own->first, &(span){steps + at, own->count, own}) &&
                to.status == RT_OK) {
                to.status = RT_FAIL(error, RT_ERROR_INTERNAL,
                                    "the kernel %s no longer suits its op", own->first->name);
            }
            emit_mark(&to, own->count - 1);
        }
        made->graph = emit_graph(&to);
    }
    free(chosen);
    return to.status;
}

static rt_status compile(rt_context *context, const rt_step *const *steps, size_t count,
                         size_t mark_count, rt_executable **executable, rt_error *error) {
    rt_executable *made = calloc(1, sizeof *made + mark_count * sizeof(CUevent));
    if (made == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    made->mark_count = mark_count;
    const rt_status status = capture(context, steps, count, made, error);
    if (status != RT_OK) {
        cuda_discard(context, made);
        return status;
    }
    *executable = made;
    return RT_OK;
}

rt_status cuda_compile(rt_context *context, const rt_step *const *steps, size_t count,
                       rt_executable **executable, rt_error *error) {
    return compile(context, steps, count, 0, executable, error);
}

rt_status cuda_compile_timed(rt_context *context, const rt_step *const *steps, size_t count,
                             rt_executable **executable, rt_error *error) {
    return compile(context, steps, count, count + 1, executable, error);
}

rt_status cuda_run(rt_context *context, rt_executable *executable, rt_error *error) {
    return CALL(context, error, cuGraphLaunch, executable->graph, context->stream);
}

rt_status cuda_step_seconds(rt_context *context, rt_executable *executable, double *seconds,
                            rt_error *error) {
    CUevent before = executable->marks[0];
    for (size_t step = 0; step + 1 < executable->mark_count; step++) {
        CUevent after = executable->marks[step + 1];
        seconds[step] = RT_TIMED_WITH_NEXT;
        if (after != NULL) {
            float milliseconds;
            RT_TRY(CALL(context, error, cuEventElapsedTime, &milliseconds, before, after));
            seconds[step] = milliseconds / 1e3;
            before = after;
        }
    }
    return RT_OK;
}

/* The driver lets launches that are queued finish first. */
void cuda_discard(rt_context *context, rt_executable *executable) {
    if (executable->graph != NULL) {
        context->driver.cuGraphExecDestroy(executable->graph);
    }
    for (size_t i = 0; i < executable->mark_count; i++) {
        cuda_destroy_event(context, executable->marks[i]);
    }
    free(executable);
}
