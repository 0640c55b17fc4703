/* An executable is a CUDA graph, captured from the launches of its steps. */
#include "ops/emit.h"

rt_status cuda_compile(rt_context *context, const rt_step *const *steps, size_t count,
                       rt_executable **executable, rt_error *error) {
    /* Relaxed, since the driver and cuBLASLt load a kernel when it is first launched. */
    RT_TRY(CALL(context, error, cuStreamBeginCapture, context->stream,
                CU_STREAM_CAPTURE_MODE_RELAXED));
    emitter to = {context, error, RT_OK};
    emit_steps(&to, steps, count);
    CUgraph graph = NULL;
    const CUresult ended = context->driver.cuStreamEndCapture(context->stream, &graph);
    if (to.status == RT_OK) {
        to.status = driver_check(&context->driver, ended, "cuStreamEndCapture", error);
    }
    CUgraphExec ready = NULL;
    EMIT_CALL(&to, cuGraphInstantiateWithFlags, &ready, graph, 0);
    EMIT_CALL(&to, cuGraphUpload, ready, context->stream);
    if (graph != NULL) {
        context->driver.cuGraphDestroy(graph);
    }
    if (to.status == RT_OK) {
        *executable = (rt_executable *)ready;
    } else if (ready != NULL) {
        cuda_discard(context, (rt_executable *)ready);
    }
    return to.status;
}

rt_status cuda_run(rt_context *context, rt_executable *executable, rt_error *error) {
    return CALL(context, error, cuGraphLaunch, (CUgraphExec)executable, context->stream);
}

/* The driver lets launches that are queued finish first. */
void cuda_discard(rt_context *context, rt_executable *executable) {
    context->driver.cuGraphExecDestroy((CUgraphExec)executable);
}
