#include "rt/plugin.h"

#include "backend.h"

static const rt_backend vulkan_backend = {
    .size = sizeof(rt_backend),
    .options = (const rt_option *const[]){&option_kernels, &option_self_test,
                                          &option_pipeline_cache, &option_largest_buffer,
                                          &option_submission, &option_timeout, NULL},
    .describe = vulkan_describe,
    .open = vulkan_open,
    .close = vulkan_close,
    .allocate = vulkan_allocate,
    .release = vulkan_release,
    .write = vulkan_write,
    .read = vulkan_read,
    .compile = vulkan_compile,
    .run = vulkan_run,
    .discard = vulkan_discard,
    .accepts = vulkan_accepts,
    .workspace_bytes = vulkan_workspace_bytes,
    .packed_bytes = vulkan_packed_bytes,
    .pack = vulkan_pack,
    .cache_bytes = vulkan_cache_bytes,
    .bucket = gpu_bucket,
    .narrows = vulkan_narrows,
    .measure = vulkan_measure,
    .host_allocate = vulkan_host_allocate,
    .host_release = vulkan_host_release,
    .download = vulkan_download,
    .await = vulkan_await,
    .compile_timed = vulkan_compile_timed,
    .step_seconds = vulkan_step_seconds,
    .choices = vulkan_choices,
    .adopt_choices = vulkan_adopt_choices,
};

RT_PLUGIN(RT_PLUGIN_BACKEND, "vulkan", "GPUs with Vulkan 1.1 or later", &vulkan_backend)
