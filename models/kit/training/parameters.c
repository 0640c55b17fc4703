#include "training/parameters.h"

#include "formats/names.h"
#include "layers/noise.h"

#include <stdlib.h>

rt_status parameters_each(const kit_weights *trained, bool with_moments, tensor_visitor *visit,
                          void *context, rt_error *error) {
    static const char *const prefixes[] = {"", "mean.", "square."};
    for (size_t index = 0; index < parameter_count(trained); index++) {
        const parameter *trainable = parameter_at(trained, index);
        const rt_stored *const kinds[] = {trainable->value, trainable->mean, trainable->square};
        const size_t bytes = (size_t)rt_shape_count(&trainable->shape) * sizeof(float);
        for (int32_t i = 0; i < trainable->parts * (with_moments && !trainable->is_frozen ? 3 : 1);
             i++) {
            char name[WEIGHT_NAME_SIZE + 8];
            snprintf(name, sizeof name, "%s%s", prefixes[i / trainable->parts],
                     trainable->names[i % trainable->parts]);
            const saved_tensor tensor = {name,
                                         trainable,
                                         trained->store,
                                         kinds[i / trainable->parts],
                                         (uint64_t)(i % trainable->parts) * bytes,
                                         bytes};
            RT_TRY(visit(context, &tensor, error));
        }
    }
    return RT_OK;
}

typedef struct source {
    rt_checkpoint *checkpoint; /* NULL for a new model */
    uint64_t seed;
} source;

static void draw(const saved_tensor *tensor, uint64_t seed, float *values) {
    const weight_start start = tensor->of->start;
    const uint64_t name = hash_of(tensor->name, strlen(tensor->name));
    rt_philox_words noise = {{0}};
    for (size_t i = 0; i < tensor->bytes / sizeof *values; i++) {
        if (i % 2 == 0) {
            noise = noise_words(seed, NOISE_WEIGHTS, i / 2, name, name >> 32);
        }
        const uint32_t *words = noise.word + i % 2 * 2;
        const double drawn = start.is_normal ? noise_normal(words) : 2 * noise_uniform(*words) - 1;
        values[i] = (float)(start.centre + start.spread * drawn);
    }
}

static rt_status fill(void *context, const saved_tensor *tensor, rt_error *error) {
    const source *from = context;
    float *values = malloc(tensor->bytes);
    rt_status status = values == NULL ? RT_FAIL_MEMORY(error) : RT_OK;
    if (status == RT_OK && from->checkpoint != NULL) {
        const char *name = parameter_name(tensor->of, from->checkpoint, tensor->name);
        status = rt_checkpoint_read(from->checkpoint, name, tensor->of->shape, values, error);
    } else if (status == RT_OK && tensor->of->start.fill != NULL) {
        tensor->of->start.fill(tensor->of->shape, values);
    } else if (status == RT_OK) {
        draw(tensor, from->seed, values);
    }
    if (status == RT_OK) {
        status = rt_store_write(tensor->store, tensor->stored, tensor->offset, values,
                                tensor->bytes, error);
    }
    free(values);
    return status;
}

rt_status parameters_start(const kit_weights *trained, uint64_t seed, rt_error *error) {
    return parameters_each(trained, false, fill, &(source){NULL, seed}, error);
}

rt_status parameters_load(const kit_weights *trained, const char *path, bool with_moments,
                          rt_error *error) {
    source from = {0};
    RT_TRY(rt_checkpoint_open(path, &from.checkpoint, error));
    const rt_status status = parameters_each(trained, with_moments, fill, &from, error);
    rt_checkpoint_close(from.checkpoint);
    return status;
}
