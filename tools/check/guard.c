#include "check/guard.h"

#include <inttypes.h>
#include <stdlib.h>

enum { GUARD_BYTES = 4096, POISON = 0xFF /* a NaN in f32 and in bf16 */ };

typedef struct block {
    rt_buffer *buffer;
    uint64_t bytes; /* with the guard's */
    unsigned char *before, *after;
} block;

typedef struct range {
    rt_buffer *buffer;
    uint64_t offset, bytes;
} range;

typedef LIST(range) ranges;

typedef struct watched {
    rt_executable *executable;
    ranges written;
    ranges needed; /* read before the run writes them */
} watched;

/* The backend's functions get its own context, so the guard's state cannot hang on that. */
static _Thread_local struct {
    const rt_backend *real;
    rt_backend table;
    LIST(block) blocks;
} guard;

static void guarded_release(rt_context *context, rt_buffer *buffer) {
    for (size_t i = 0; i < guard.blocks.count; i++) {
        if (guard.blocks.items[i].buffer == buffer) {
            free(guard.blocks.items[i].before);
            guard.blocks.items[i] = guard.blocks.items[--guard.blocks.count];
        }
    }
    guard.real->release(context, buffer);
}

static rt_status guarded_allocate(rt_context *context, uint64_t bytes, rt_buffer **buffer,
                                  rt_error *error) {
    block added = {.bytes = bytes + GUARD_BYTES};
    RT_TRY(guard.real->allocate(context, added.bytes, &added.buffer, error));
    added.before = malloc(2 * added.bytes);
    block *place = added.before != NULL ? LIST_PUSH(&guard.blocks) : NULL;
    if (place == NULL) {
        free(added.before);
        guard.real->release(context, added.buffer);
        return RT_FAIL_MEMORY(error);
    }
    added.after = added.before + added.bytes;
    *place = added;
    memset(added.before, POISON, added.bytes);
    const rt_status status =
        guard.real->write(context, added.buffer, 0, added.before, added.bytes, error);
    if (status == RT_OK) {
        *buffer = added.buffer;
    } else {
        guarded_release(context, added.buffer);
    }
    return status;
}

static bool add_range(ranges *list, const rt_tensor *tensor) {
    range *place = LIST_PUSH(list);
    if (place != NULL) {
        *place = (range){tensor->buffer, tensor->offset, tensor->bytes};
    }
    return place != NULL;
}

static bool is_within_one(const ranges *list, const rt_tensor *tensor) {
    for (size_t i = 0; i < list->count; i++) {
        const range *at = &list->items[i];
        if (at->buffer == tensor->buffer && at->offset <= tensor->offset &&
            tensor->offset + tensor->bytes <= at->offset + at->bytes) {
            return true;
        }
    }
    return false;
}

static bool note_ranges(watched *program, const rt_step *step) {
    bool has_memory = add_range(&program->written, &step->workspace);
    for (int32_t i = 0; i < RT_MAX_INPUTS; i++) {
        const rt_tensor *in = &step->inputs[i];
        if (in->layout != RT_LAYOUT_ABSENT && !is_within_one(&program->written, in)) {
            has_memory = has_memory && add_range(&program->needed, in);
        }
    }
    for (int32_t i = 0; i < RT_MAX_OUTPUTS && step->outputs[i].layout != RT_LAYOUT_ABSENT; i++) {
        has_memory = has_memory && add_range(&program->written, &step->outputs[i]);
    }
    return has_memory;
}

static void free_watched(watched *program) {
    free(program->written.items);
    free(program->needed.items);
    free(program);
}

static rt_status guarded_compile(rt_context *context, const rt_step *const *steps, size_t count,
                                 rt_executable **executable, rt_error *error) {
    watched *program = calloc(1, sizeof *program);
    if (program == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    bool has_memory = true;
    for (size_t i = 0; has_memory && i < count; i++) {
        has_memory = note_ranges(program, steps[i]);
    }
    const rt_status status =
        has_memory ? guard.real->compile(context, steps, count, &program->executable, error)
                   : RT_FAIL_MEMORY(error);
    if (status == RT_OK) {
        *executable = (rt_executable *)program;
    } else {
        free_watched(program);
    }
    return status;
}

static void guarded_discard(rt_context *context, rt_executable *executable) {
    guard.real->discard(context, ((watched *)executable)->executable);
    free_watched((watched *)executable);
}

/* Copies a block's listed ranges between its two images, or fills them if there is no source. */
static void overlay(const ranges *list, const block *in, unsigned char *to,
                    const unsigned char *from) {
    for (size_t i = 0; i < list->count; i++) {
        const range *at = &list->items[i];
        if (at->buffer == in->buffer && from != NULL) {
            memcpy(to + at->offset, from + at->offset, at->bytes);
        } else if (at->buffer == in->buffer) {
            memset(to + at->offset, POISON, at->bytes);
        }
    }
}

static rt_status poison(rt_context *context, const watched *program, const block *in,
                        rt_error *error) {
    RT_TRY(guard.real->read(context, in->buffer, 0, in->after, in->bytes, error));
    memcpy(in->before, in->after, in->bytes);
    overlay(&program->written, in, in->before, NULL);
    overlay(&program->needed, in, in->before, in->after);
    return guard.real->write(context, in->buffer, 0, in->before, in->bytes, error);
}

static rt_status inspect(rt_context *context, const watched *program, const block *in,
                         rt_error *error) {
    RT_TRY(guard.real->read(context, in->buffer, 0, in->after, in->bytes, error));
    overlay(&program->written, in, in->before, in->after);
    if (memcmp(in->before, in->after, in->bytes) == 0) {
        return RT_OK;
    }
    uint64_t at = 0;
    while (in->before[at] == in->after[at]) {
        at++;
    }
    const uint64_t bytes = in->bytes - GUARD_BYTES;
    return RT_FAIL(error, RT_ERROR_INTERNAL, "it wrote %s, at byte %" PRIu64 " of %" PRIu64,
                   at < bytes ? "outside its outputs" : "past the end of a buffer", at, bytes);
}

static rt_status guarded_run(rt_context *context, rt_executable *executable, rt_error *error) {
    const watched *program = (const watched *)executable;
    for (size_t i = 0; i < guard.blocks.count; i++) {
        RT_TRY(poison(context, program, &guard.blocks.items[i], error));
    }
    RT_TRY(guard.real->run(context, program->executable, error));
    for (size_t i = 0; i < guard.blocks.count; i++) {
        RT_TRY(inspect(context, program, &guard.blocks.items[i], error));
    }
    return RT_OK;
}

static void guarded_close(rt_context *context) {
    guard.real->close(context);
    free(guard.blocks.items);
    memset(&guard, 0, sizeof guard);
}

void guard_device(rt_device *device) {
    guard.real = device->backend;
    guard.table = *device->backend;
    guard.table.allocate = guarded_allocate;
    guard.table.release = guarded_release;
    guard.table.compile = guarded_compile;
    guard.table.run = guarded_run;
    guard.table.discard = guarded_discard;
    guard.table.close = guarded_close;
    device->backend = &guard.table;
    device->info.largest_buffer -= device->info.largest_buffer > GUARD_BYTES ? GUARD_BYTES : 0;
}

void guard_enable(rt_device *device, bool is_on) {
    device->backend = is_on ? &guard.table : guard.real;
}
