/* Reads a model's config so that no key is overlooked: each is read, required to have the value
 * that rt implements, named as harmless, or else an error at the end.
 *
 * Failures are sticky. A key inside an object is "outer.inner". Lists of keys, patterns and values
 * are separated by spaces. */
#ifndef RT_KIT_MODEL_CONFIG_H
#define RT_KIT_MODEL_CONFIG_H

#include "rt/checkpoint.h"

#include <jansson.h>

typedef struct model_config {
    const rt_checkpoint *checkpoint;
    const char *file; /* its name, for messages */
    json_t *unread;
    rt_status status;
    rt_error *error;
} model_config;

/* Of config.json, which may be missing. Call model_config_finish whatever happens. */
model_config model_config_start(const rt_checkpoint *checkpoint, rt_error *error);

/* Of another of the model's files. The caller reads its numbers from `object` itself. */
model_config model_config_start_other(const rt_checkpoint *checkpoint, const char *file,
                                      json_t *object, rt_error *error);

/* Gives the first failure, or refuses a key that nothing took, unless that is null. */
rt_status model_config_finish(model_config *config);

/* Refuses the model, unless something has failed already. The message follows the model's path. */
RT_PRINTF(2, 3) void model_config_refuse(model_config *config, const char *format, ...);

/* Whether a key that nothing has taken yet matches one of the shell patterns. */
bool model_config_has(const model_config *config, const char *patterns);

/* `keys` are names for one size, and must agree. False if none is there: `value` is then kept. */
bool model_config_integer(model_config *config, const char *keys, int64_t least, int64_t most,
                          int64_t *value);
void model_config_number(model_config *config, const char *key, double least, double most,
                         double *value);

/* As in Python, null is false. */
void model_config_flag(model_config *config, const char *key, bool *value);

/* Each of `keys` that is there must have one of `values`, which are compact JSON but for the single
 * quotes round a string. The message names the first. */
void model_config_require(model_config *config, const char *keys, const char *values);
#define CONFIG_FALSE "false null 0"

/* The keys that match have no effect on what rt computes. */
void model_config_ignore(model_config *config, const char *patterns);

/* What transformers writes for any model: bookkeeping, and settings for training, for generating
 * text and for heads that rt does not run. Call it after the model's own keys. */
void model_config_take_common(model_config *config);

/* RoPE's base, wherever a version of transformers puts it. Scaled RoPE is refused. */
void model_config_rope(model_config *config, double *base);

#endif
