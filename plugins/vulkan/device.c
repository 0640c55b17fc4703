/* Opening and closing a device. */
#include "backend.h"

#include <stdlib.h>

const rt_option option_kernels =
    RT_OPTION("kernels", .type = RT_OPTION_WORD, .fallback = "tuned",
              .words = "tuned|baseline|plain|matrices",
              .help = "baseline leaves out subgroups and matrix units; matrices keeps those even "
                      "if they time slower; plain is slow");
const rt_option option_self_test =
    RT_OPTION("self_test", .type = RT_OPTION_FLAG, .placeholder = "yes|no", .fallback = "yes",
              .help = "check each tuned kernel before its first use");
const rt_option option_submission =
    RT_OPTION("submission_ms", .type = RT_OPTION_NUMBER, .placeholder = "MS", .fallback = "100",
              .least = 0.001, .most = 1e6, .help = "about the most work to hand the GPU at a time");
const rt_option option_timeout =
    RT_OPTION("timeout", .type = RT_OPTION_NUMBER, .placeholder = "SECONDS", .fallback = "60",
              .least = 0.001, .most = 1e6, .help = "how long to wait for one submission");

static rt_status choose_kernels(rt_context *context, const rt_device_request *request,
                                rt_error *error) {
    const int32_t kernels = rt_config_get(request->config, "vulkan", &option_kernels).word;
    const card *device = &context->card;
    context->self_tests = rt_config_get(request->config, "vulkan", &option_self_test).integer != 0;
    for (tuned_part part = TUNED_ROWS; part <= TUNED_GRADIENT; part++) {
        context->tuned[part] = kernels != KERNELS_PLAIN;
    }
    context->tuned[TUNED_SUBGROUP_DECODE] = device->subgroup > 0;
    context->tuned[TUNED_MATRIX_PRODUCTS] = device->matrices.m > 0;
    context->tuned[TUNED_MATRIX_ATTENTION] = device->matrices.has_half_sums;
    return device->matrices.m > 0 && kernels == KERNELS_TUNED && !request->is_checked
               ? time_matrix_units(context, request->config, error)
               : RT_OK;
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
    return choose_kernels(context, request, error);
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
    choices_close(&context->timings);
    free(context->tested);
    free(context);
}
