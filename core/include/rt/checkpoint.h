/* A checkpoint on disk: its tensors by name, and its settings. */
#ifndef RT_CHECKPOINT_H
#define RT_CHECKPOINT_H

#include "rt/status.h"
#include "rt/tensor.h"

typedef struct rt_checkpoint rt_checkpoint;

#define RT_CONFIG_METADATA "rt_config"
#define RT_ADAPTER_SETTINGS "__adapter__"
#define RT_BUILTIN_PREFIX "builtin:"

/* Opens a model folder, a safetensors or PyTorch file, or a shard index, and checks every size and
 * offset in it. The tensors stay on disk, mapped. `_orig_mod.`, which torch.compile adds, is taken
 * out of their names. docs/loading.md says how a PyTorch file's contents are named.
 *
 * A safetensors file that has no config.json may have one as text in its metadata, under
 * RT_CONFIG_METADATA. It opens those files alone: a model's PEFT adapter is merged by
 * rt_model_load and rt_load_checkpoint.
 *
 * A folder whose manifest.json names its weight files opens with no tensors, and with the manifest
 * in place of config.json. Its family opens the parts.
 *
 * In a folder it goes by the `files` of every family that a runtime has loaded so far.
 *
 * "random:NAME" opens a checkpoint of seeded random numbers. It lists no tensors, but gives a store
 * whichever it asks for.
 *
 * A model that has no weights opens with no tensors. It is "builtin:NAME", which its family holds
 * in its code, or a folder whose config.json has "weightless": true. */
RT_API rt_status rt_checkpoint_open(const char *path, rt_checkpoint **checkpoint, rt_error *error);
RT_API void rt_checkpoint_close(rt_checkpoint *checkpoint);

/* The path as it was given, for messages. */
RT_API const char *rt_checkpoint_path(const rt_checkpoint *checkpoint);

/* NAME for "random:NAME", else NULL. */
RT_API const char *rt_checkpoint_random_name(const rt_checkpoint *checkpoint);

/* The tensor's shape, or NULL if there is none of that name. */
RT_API const rt_shape *rt_checkpoint_shape(const rt_checkpoint *checkpoint, const char *name);

/* The names of the tensors that no store has asked for, in sorted order; NULL past the last. */
RT_API const char *rt_checkpoint_unused(const rt_checkpoint *checkpoint, size_t index);

/* Reads a whole number within [least, most] from config.json, or else from a PyTorch file's own
 * contents. Dots lead into what is nested, as in "cfg.model.layers". If the key is missing or null,
 * `value` keeps what it held. */
RT_API rt_status rt_checkpoint_integer(const rt_checkpoint *checkpoint, const char *key,
                                       int64_t least, int64_t most, int64_t *value,
                                       rt_error *error);

/* The same for any number. True and false read as 1 and 0. */
RT_API rt_status rt_checkpoint_number(const rt_checkpoint *checkpoint, const char *key,
                                      double least, double most, double *value, rt_error *error);

/* The same for a string, which lasts as long as the checkpoint; NULL if the key has none. A
 * safetensors file's own are under "__metadata__.KEY". A merged adapter's are under
 * "__adapter__.KEY": those of its adapter_config.json, and `id2label`, `problem_type` and
 * `rt_format_version` from a config.json in its folder. "__adapter__.changed.TENSOR" is set for
 * each tensor that it alters. */
RT_API const char *rt_checkpoint_text(const rt_checkpoint *checkpoint, const char *key);

/* The whole of config.json as JSON text, which lasts as long as the checkpoint; "{}" if there is
 * none. With it a family can find the keys that it does not know. */
RT_API const char *rt_checkpoint_config(const rt_checkpoint *checkpoint);

/* Copies a small tensor, which must have `shape`, to the host as f32. */
RT_API rt_status rt_checkpoint_read(rt_checkpoint *checkpoint, const char *name, rt_shape shape,
                                    float *values, rt_error *error);

/* Whether two tensors, which must have one shape, hold the same numbers. Both count as used. */
RT_API rt_status rt_checkpoint_compare(rt_checkpoint *checkpoint, const char *first,
                                       const char *second, bool *are_same, rt_error *error);

/* The SHA-256 of the weight files, one after the other, in hexadecimal. It reads them all, unless
 * it already knows. With an adapter, it is a hash of that and of the adapter. */
#define RT_DIGEST_TEXT 65
RT_API rt_status rt_checkpoint_digest(const rt_checkpoint *checkpoint, char digest[RT_DIGEST_TEXT],
                                      rt_error *error);

/* Records that the model's results depend on these bytes too, which the family took from a file
 * other than the weights and the config. They go into a job's `extras_digest`. */
RT_API rt_status rt_checkpoint_depend(rt_checkpoint *checkpoint, const void *data, size_t size,
                                      rt_error *error);

/* Records that an earlier version of the family computed this model wrongly, so that its jobs are
 * not mixed with new ones. `fault` is static, and reads like "ignored its vocabulary". */
RT_API void rt_checkpoint_note_correction(rt_checkpoint *checkpoint, const char *fault);

#endif
