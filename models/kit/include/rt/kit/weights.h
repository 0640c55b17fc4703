/* Declaring a model: its sizes, the config keys that it requires or ignores, and its layers. The
 * kit does the loading. Every key of config.json and every tensor must be used or named as
 * harmless, so that a checkpoint of a similar architecture is refused and never computed wrongly.
 *
 * Errors are sticky. After the first, calls do nothing and give harmless values, and the load
 * reports it. So a declaration checks nothing but kit_allocate's result.
 *
 * A list of keys, patterns or values is one string, with spaces between them. */
#ifndef RT_KIT_WEIGHTS_H
#define RT_KIT_WEIGHTS_H

#include "rt/family.h"
#include "rt/ops.h"
#include "rt/store.h"

typedef struct kit_weights kit_weights;

/* Loading */

typedef void kit_declaration(kit_weights *weights, rt_network *network);

/* For rt_family.load. Allocates a network of `size` bytes, as zeros, whose first member must be a
 * `kit_weights *`, and sets that. It then calls `declare`, refuses any key or tensor that was left
 * over, and puts the weights on the device. */
rt_status kit_load(const rt_load *request, size_t size, kit_declaration *declare,
                   rt_network **network, rt_error *error);

/* For rt_family.unload. */
void kit_unload(rt_network *network);

/* The load that is under way. Only valid during the declaration. */
const rt_load *kit_request(const kit_weights *weights);

/* The store that holds the weights, for constants of the model's own. */
rt_store *kit_store(const kit_weights *weights);

/* An array of zeros that lasts as long as the weights. NULL if this or anything before has failed.
 */
void *kit_allocate(kit_weights *weights, int64_t count, size_t size);

/* Whether nothing has failed so far. */
bool kit_ok(const kit_weights *weights);

/* Pass this to any call that takes an rt_error. If that call fails, so does the load. */
rt_error *kit_error(kit_weights *weights);

/* Refuses the checkpoint as bad input. The message follows its path. */
RT_PRINTF(2, 3) void kit_refuse(kit_weights *weights, const char *format, ...);

/* The config. A key inside an object is "outer.inner". A null value counts as missing. */

/* As `otherwise`, it makes a missing key an error. */
#define KIT_REQUIRED INT64_MIN

/* The whole number in [least, most] under any of `keys`, which must agree; or else `otherwise`. */
int64_t kit_integer(kit_weights *weights, const char *keys, int64_t least, int64_t most,
                    int64_t otherwise);

/* The same for a size, from 1 to 2^20. It is required if `otherwise` is 0, and is never below 1. */
int64_t kit_size(kit_weights *weights, const char *keys, int64_t otherwise);

/* The number in [least, most] under `key`, or else `otherwise`. */
double kit_number(kit_weights *weights, const char *key, double least, double most,
                  double otherwise);

/* The same for true or false. Here null is false, as it is to Python. */
bool kit_flag(kit_weights *weights, const char *key, bool otherwise);

/* Whether a key that no call has taken yet matches one of the shell patterns. */
bool kit_has_key(const kit_weights *weights, const char *patterns);

/* Each of `keys` that is there must have one of `values`. These are compact JSON, except that a
 * string has single quotes: "'gelu'". The message names the first value. */
void kit_require(kit_weights *weights, const char *keys, const char *values);
#define KIT_FALSE "false null 0"

/* The keys that match these shell patterns have no effect on what the model computes. */
void kit_ignore_keys(kit_weights *weights, const char *patterns);

/* Ignores what transformers writes for any model: bookkeeping, and settings for training, text
 * generation and other heads. It refuses a decoder. Call it after the model's own keys. */
void kit_ignore_transformers_keys(kit_weights *weights);

/* RoPE's base, wherever a version of transformers puts it; or 10,000. Scaled RoPE is refused. */
double kit_rope_base(kit_weights *weights);

/* Tensors. A name follows the scope, and lacks the ending ".weight" or ".bias". One that ends in
 * '_', as PyTorch's "in_proj_" does, takes the ending without its dot. "a|b" means the first of
 * them that the checkpoint has, and else a. */

/* Sets the text that precedes names from now on. It starts empty. Gives kit_ok, for a loop. */
RT_PRINTF(2, 3) bool kit_scope(kit_weights *weights, const char *format, ...);

/* Sets the endings to try, for a model whose older files have others: ".weight .gamma" and ".bias
 * .beta". Both lists must be static. */
void kit_endings(kit_weights *weights, const char *of_weights, const char *of_biases);

/* Whether there is a tensor of exactly this name, or a layer's weight. A "random:NAME" checkpoint
 * has none, though it gives any that is declared. */
bool kit_has(const kit_weights *weights, const char *name);

/* An extent of such a tensor, up to 2^20. `otherwise` serves if it is missing or has no such axis,
 * which declaring it will report. */
int64_t kit_extent(const kit_weights *weights, const char *name, int32_t axis, int64_t otherwise);

/* The number of layers, up to 1,024: one more than the highest index for which the checkpoint has
 * any of `names`, such as "blocks.%d.norm1 blocks.%d.norm2". `otherwise` serves if it has none. */
int64_t kit_count(const kit_weights *weights, const char *names, int64_t otherwise);

/* Tensors whose whole names match the scope and then one of these shell patterns may go unused. */
void kit_ignore_tensors(kit_weights *weights, const char *patterns);

/* If the checkpoint has both tensors, `copy` must hold the numbers of `original`, and then counts
 * as used. The names are whole, and take no scope. */
void kit_check_copy(kit_weights *weights, const char *original, const char *copy);

/* Layers. They last as long as the weights. A NULL name gives NULL, for a layer that is left out.
 */

typedef struct kit_layer kit_layer;

/* Options, to combine with |. With none, a layer has a bias, and a matrix is held in the precision
 * that the user chose. Norms and biases are always f32. */
enum {
    KIT_NO_BIAS = 1 << 0,
    KIT_GATED = 1 << 1, /* its first half is the gate; apply it with rt_epilogue.gated */
    KIT_F32 = 1 << 2,
    KIT_WIDER = 1 << 3, /* held in rt_precision_wider of the chosen precision */
    KIT_RMS = 1 << 4,   /* a norm that does not centre, and has no bias */
};

/* PyTorch's Linear, whose weight is [outputs, inputs]. "attention.{query,key,value}" joins up to
 * four layers of equal size into one product, and `outputs` then counts them all. */
const kit_layer *kit_linear(kit_weights *weights, const char *name, int64_t outputs, int64_t inputs,
                            uint32_t options);

/* The same with the weight of one name and the bias of another, or none if that is NULL. A head
 * that may be tied to the embedding has the weight "head|embedding". */
const kit_layer *kit_tied_linear(kit_weights *weights, const char *weight_name,
                                 const char *bias_name, int64_t outputs, int64_t inputs,
                                 uint32_t options);

/* Joins layers of different sizes, as grouped-query attention has. Part i has outputs[i] rows. It
 * has no bias and no gate. */
const kit_layer *kit_stacked_linear(kit_weights *weights, const char *name, const int64_t *outputs,
                                    int64_t inputs, uint32_t options);

/* PyTorch's LayerNorm, or RMSNorm. */
const kit_layer *kit_norm(kit_weights *weights, const char *name, int64_t width, double epsilon,
                          uint32_t options);

/* PyTorch's Embedding. It is never quantised. */
const kit_layer *kit_table(kit_weights *weights, const char *name, int64_t rows, int64_t width,
                           uint32_t options);

/* Any other tensor, in f32. Its name takes no ending. */
const rt_stored *kit_tensor(kit_weights *weights, const char *name, rt_shape shape);

/* Copies a tensor, named likewise, to the host. The caller frees it. NULL after a failure. */
float *kit_read(kit_weights *weights, const char *name, rt_shape shape);

/* The table [positions, head_size] for rt_rope and rt_cached_attention. */
const rt_stored *kit_rope_table(kit_weights *weights, int64_t positions, int64_t head_size,
                                double base);

/* Applying layers in a graph. Each takes and gives f32 [rows, width]. */

/* x weightᵀ + bias, and then the rest of the epilogue. */
rt_value kit_project(rt_graph *graph, const kit_layer *linear, rt_value x, rt_epilogue then);

rt_value kit_normalise(rt_graph *graph, const kit_layer *norm, rt_value x);

/* The table's row for each of `ids`, i32 [rows]. */
rt_value kit_lookup(rt_graph *graph, const kit_layer *table, rt_value ids);

#endif
