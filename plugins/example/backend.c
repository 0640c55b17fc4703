/* The least that a backend must have: a device, memory, and a way to run steps. It offers only f32
 * and declines every composite op, so the core turns each model into primitives. */
#include "primitives.h"
#include "rt/plugin.h"

#include <stdlib.h>

/* It is a key of [example] in an INI file, and rt help backends lists it. */
static const rt_option option_memory =
    RT_OPTION("memory", .type = RT_OPTION_BYTES, .placeholder = "SIZE", .fallback = "4G",
              .help = "how much memory the device pretends to have");

/* The device */

/* A real one would hold the driver's handles and a queue. */
struct rt_context {
    int32_t index;
};

/* This is the first place where a vendor's library may be opened. If it is missing, say so. */
static rt_status describe(const rt_device_request *request, rt_device_info *info, rt_error *error) {
    if (request->index > 0) {
        return RT_FAIL(error, RT_ERROR_UNAVAILABLE, "there is only device 0");
    }
    snprintf(info->name, sizeof info->name, "Example device");
    snprintf(info->detail, sizeof info->detail, "plain loops on one core");
    /* So that `backend = auto` never prefers it to the CPU backend */
    info->rank = RT_RANK_SOFTWARE;
    info->free_bytes = (uint64_t)rt_config_get(request->config, "example", &option_memory).integer;
    info->best_rows = 8;
    return RT_OK;
}

static rt_status open_device(const rt_device_request *request, rt_context **context,
                             rt_error *error) {
    *context = malloc(sizeof **context);
    if (*context == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    (*context)->index = request->index;
    return RT_OK;
}

static void close_device(rt_context *context) { free(context); }

/* Memory */

static rt_status allocate(rt_context *context, uint64_t bytes, rt_buffer **buffer,
                          rt_error *error) {
    (void)context;
    rt_buffer *made = malloc(sizeof *made);
    if (made == NULL || (made->memory = malloc(bytes)) == NULL) {
        free(made);
        return RT_FAIL_MEMORY(error);
    }
    *buffer = made;
    return RT_OK;
}

static void release(rt_context *context, rt_buffer *buffer) {
    (void)context;
    free(buffer->memory);
    free(buffer);
}

static rt_status write_buffer(rt_context *context, rt_buffer *buffer, uint64_t offset,
                              const void *data, size_t bytes, rt_error *error) {
    (void)context;
    (void)error;
    memcpy(buffer->memory + offset, data, bytes);
    return RT_OK;
}

static rt_status read_buffer(rt_context *context, rt_buffer *buffer, uint64_t offset, void *data,
                             size_t bytes, rt_error *error) {
    (void)context;
    (void)error;
    memcpy(data, buffer->memory + offset, bytes);
    return RT_OK;
}

/* Programs. A real backend would choose its kernels and record its commands in `compile`. */

struct rt_executable {
    size_t count;
    rt_step steps[];
};

static rt_status compile(rt_context *context, const rt_step *const *steps, size_t count,
                         rt_executable **executable, rt_error *error) {
    (void)context;
    rt_executable *made = malloc(sizeof *made + count * sizeof(rt_step));
    if (made == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    /* The core's steps last only for this call. */
    for (size_t i = 0; i < count; i++) {
        made->steps[i] = *steps[i];
    }
    made->count = count;
    *executable = made;
    return RT_OK;
}

static rt_status run(rt_context *context, rt_executable *executable, rt_error *error) {
    (void)context;
    (void)error;
    for (size_t i = 0; i < executable->count; i++) {
        run_primitive(&executable->steps[i]);
    }
    return RT_OK;
}

static void discard(rt_context *context, rt_executable *executable) {
    (void)context;
    free(executable);
}

static const rt_backend backend = {
    .size = sizeof backend,
    .options = (const rt_option *const[]){&option_memory, NULL},
    .describe = describe,
    .open = open_device,
    .close = close_device,
    .allocate = allocate,
    .release = release,
    .write = write_buffer,
    .read = read_buffer,
    .compile = compile,
    .run = run,
    .discard = discard,
};

RT_PLUGIN(RT_PLUGIN_BACKEND, "example", "a backend to copy", &backend)
