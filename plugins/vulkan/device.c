/* Opening and closing a device. */
#include "backend.h"
#include "self_test.h"

#include <stdlib.h>

const rt_option option_kernels = RT_OPTION(
    "kernels", .type = RT_OPTION_WORD, .fallback = "tuned", .words = "tuned|baseline|plain",
    .help = "baseline leaves out cooperative matrices; plain is slow, a thread an output");
const rt_option option_submission =
    RT_OPTION("submission_ms", .type = RT_OPTION_NUMBER, .placeholder = "MS", .fallback = "100",
              .least = 0.001, .most = 1e6, .help = "about the most work to hand the GPU at a time");
const rt_option option_timeout =
    RT_OPTION("timeout", .type = RT_OPTION_NUMBER, .placeholder = "SECONDS", .fallback = "60",
              .least = 0.001, .most = 1e6, .help = "how long to wait for one submission");

enum { PLAIN = 2 }; /* among option_kernels' words */

static rt_status run_self_test(rt_context *context, const rt_config *config, rt_error *error) {
    bool *tuned = context->tuned;
    const tuned_kernels parts[] = {
        {"norm and softmax shaders", TRIALS_OF_ROWS, &tuned[TUNED_ROWS]},
        {"tiled linear shaders", TRIALS_OF_PRODUCTS, &tuned[TUNED_PRODUCTS]},
        {"decode attention shaders", TRIALS_OF_DECODE, &tuned[TUNED_DECODE]},
        {"tiled attention shaders", TRIALS_OF_ATTENTION, &tuned[TUNED_ATTENTION]},
        {"cooperative matrix shaders", TRIALS_OF_PRODUCTS, &tuned[TUNED_MATRIX_UNITS]},
    };
    const tested_device device = {&vulkan_backend,   context,
                                  "vulkan",          context->card.properties.deviceName,
                                  context->observer, config};
    RT_TRY(self_test(&device, parts, context->card.matrices.m > 0 ? 5 : 4, error));
    /* Vulkan does not say how many compute units there are. With fewer tiles than these, most would
     * be idle, and the shader for few rows fills them. */
    const VkPhysicalDeviceType type = context->card.properties.deviceType;
    context->fewest_tiles = type == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU ? 64
                            : type == VK_PHYSICAL_DEVICE_TYPE_CPU        ? 0
                                                                         : 12;
    return RT_OK;
}

static rt_status start(rt_context *context, const rt_device_request *request, rt_error *error) {
    const rt_config *config = request->config;
    context->observer = request->observer;
    context->submission_seconds = rt_config_get(config, "vulkan", &option_submission).number / 1e3;
    context->patience = rt_config_get(config, "vulkan", &option_timeout).number;
    RT_TRY(library_open(&context->vk, error));
    RT_TRY(survey(&context->vk, request, &context->card, error));
    RT_TRY(create_device(context, error));
    RT_TRY(queue_open(context, error));
    for (size_t i = 0; i < 2; i++) {
        void *memory;
        RT_TRY(vulkan_host_allocate(context, STAGING_BYTES, &context->staging[i], &memory, error));
    }
    RT_TRY(pipeline_cache_open(context, config, error));
    RT_TRY(pipelines_open(context, error));
    RT_TRY(probe_device(context, error));
    return rt_config_get(config, "vulkan", &option_kernels).word == PLAIN
               ? RT_OK
               : run_self_test(context, config, error);
}

rt_status vulkan_open(const rt_device_request *request, rt_context **context, rt_error *error) {
    rt_context *made = calloc(1, sizeof *made);
    if (made == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    const rt_status status = start(made, request, error);
    if (status != RT_OK) {
        vulkan_close(made);
        return status;
    }
    *context = made;
    return RT_OK;
}

/* Destroying a device that hangs would hang too, so that one is left to the end of the process. */
void vulkan_close(rt_context *context) {
    vulkan_host_release(context, context->staging[0]);
    vulkan_host_release(context, context->staging[1]);
    if (context->device != NULL && queue_drain(context)) {
        pipelines_close(context);
        pipeline_cache_close(context);
        queue_close(context);
        context->vk.DestroyDevice(context->device, NULL);
    }
    if (context->is_hung) {
        queue_linger(context);
    } else {
        library_close(&context->vk);
    }
    free(context);
}
