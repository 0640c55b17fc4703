/* The backend's table. A call may come on any thread, and must leave that thread's context as it
 * was. */
#include "rt/plugin.h"

#include "backend.h"

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are pieces of declarations */
#define ENTERED(name, parameters, ...)                                                             \
    static rt_status entered_##name parameters {                                                   \
        RT_TRY(cuda_enter(context, error));                                                        \
        const rt_status status = cuda_##name(context, __VA_ARGS__, error);                         \
        cuda_leave(context);                                                                       \
        return status;                                                                             \
    }

#define ENTERED_TO_FREE(name, type)                                                                \
    static void entered_##name(rt_context *context, type *object) {                                \
        rt_error ignored;                                                                          \
        if (cuda_enter(context, &ignored) == RT_OK) {                                              \
            cuda_##name(context, object);                                                          \
            cuda_leave(context);                                                                   \
        }                                                                                          \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

/* clang-format off */
ENTERED(allocate, (rt_context *context, uint64_t a, rt_buffer **b, rt_error *error), a, b)
ENTERED(write, (rt_context *context, rt_buffer *a, uint64_t b, const void *c, size_t d, rt_error *error), a, b, c, d)
ENTERED(read, (rt_context *context, rt_buffer *a, uint64_t b, void *c, size_t d, rt_error *error), a, b, c, d)
ENTERED(pack, (rt_context *context, const rt_matrix *a, rt_buffer *b, uint64_t c, rt_error *error), a, b, c)
ENTERED(compile, (rt_context *context, const rt_step *const *a, size_t b, rt_executable **c, rt_error *error), a, b, c)
ENTERED(compile_timed, (rt_context *context, const rt_step *const *a, size_t b, rt_executable **c, rt_error *error), a, b, c)
ENTERED(step_seconds, (rt_context *context, rt_executable *a, double *b, rt_error *error), a, b)
ENTERED(run, (rt_context *context, rt_executable *a, rt_error *error), a)
ENTERED(measure, (rt_context *context, rt_precision a, rt_ceilings *b, rt_error *error), a, b)
ENTERED(host_allocate, (rt_context *context, size_t a, rt_host_buffer **b, void **c, rt_error *error), a, b, c)
ENTERED(download, (rt_context *context, rt_buffer *a, uint64_t b, size_t c, rt_host_buffer *d, size_t e, rt_error *error), a, b, c, d, e)
ENTERED(await, (rt_context *context, rt_host_buffer *a, rt_error *error), a)
ENTERED_TO_FREE(release, rt_buffer)
ENTERED_TO_FREE(host_release, rt_host_buffer)
ENTERED_TO_FREE(discard, rt_executable)
/* clang-format on */

static uint64_t entered_free_bytes(rt_context *context) {
    rt_error ignored;
    uint64_t bytes = 0;
    if (cuda_enter(context, &ignored) == RT_OK) {
        bytes = cuda_free_bytes(context);
        cuda_leave(context);
    }
    return bytes;
}

static uint64_t workspace_bytes(rt_context *context, const rt_step *step) {
    return cuda_workspace_bytes(has_bf16_arithmetic(&context->device), step);
}

static void list_choices(rt_context *context, char *text, size_t size) {
    choices_list(&context->tuner.made, text, size);
}

static bool adopt_choices(rt_context *context, const char *text) {
    return choices_adopt(&context->tuner.made, text);
}

static const rt_backend cuda_backend = {
    .size = sizeof(rt_backend),
    .options = cuda_options,
    .describe = cuda_describe,
    .open = cuda_open,
    .close = cuda_close,
    .allocate = entered_allocate,
    .release = entered_release,
    .write = entered_write,
    .read = entered_read,
    .compile = entered_compile,
    .run = entered_run,
    .discard = entered_discard,
    .accepts = cuda_accepts,
    .workspace_bytes = workspace_bytes,
    .packed_bytes = cuda_packed_bytes,
    .pack = entered_pack,
    .cache_bytes = cuda_cache_bytes,
    .bucket = gpu_bucket,
    .measure = entered_measure,
    .free_bytes = entered_free_bytes,
    .narrows = cuda_narrows,
    .host_allocate = entered_host_allocate,
    .host_release = entered_host_release,
    .download = entered_download,
    .await = entered_await,
    .compile_timed = entered_compile_timed,
    .step_seconds = entered_step_seconds,
    .choices = list_choices,
    .adopt_choices = adopt_choices,
};

RT_PLUGIN(RT_PLUGIN_BACKEND, "cuda", "NVIDIA GPUs from Turing on, and Volta with CUDA 12",
          &cuda_backend)
