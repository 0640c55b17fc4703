/* The plugin interface. A plugin is a shared object that exports one symbol, rt_plugin_query, and
 * does not link to librt: RT_PLUGIN routes its rt_ calls through the table that the host passes.
 *
 * Structs that start with a size grow only at the end. Members past that size read as zero.
 */
#ifndef RT_PLUGIN_H
#define RT_PLUGIN_H

#include "rt/backend.h"
#include "rt/family.h"
#include "rt/graph.h"
#include "rt/guard.h"
#include "rt/lock.h"
#include "rt/program.h"
#include "rt/store.h"
#include "rt/text.h"

/* A plugin must have the host's major version. The minor one counts additions. */
#define RT_ABI_MAJOR 1
#define RT_ABI_MINOR 1

/* The host table, in order: X(`return` or nothing, result, name, parameters, arguments). */
/* clang-format off */
#define RT_HOST_FUNCTIONS(X) \
    X(return, double, clock_seconds, (void), ()) \
    X(return, rt_setting, config_get, (const rt_config *a, const char *b, const rt_option *c), (a, b, c)) \
    X(return, rt_status, text_open, (const char *a, size_t b, rt_text **c, rt_error *d), (a, b, c, d)) \
    X(, void, text_close, (rt_text *a), (a)) \
    X(return, rt_status, text_read, (rt_text *a, char **b, rt_error *c), (a, b, c)) \
    X(return, uint64_t, text_line_number, (const rt_text *a), (a)) \
    X(return, rt_status, checkpoint_open, (const char *a, rt_checkpoint **b, rt_error *c), (a, b, c)) \
    X(, void, checkpoint_close, (rt_checkpoint *a), (a)) \
    X(return, const char *, checkpoint_path, (const rt_checkpoint *a), (a)) \
    X(return, const char *, checkpoint_random_name, (const rt_checkpoint *a), (a)) \
    X(return, const rt_shape *, checkpoint_shape, (const rt_checkpoint *a, const char *b), (a, b)) \
    X(return, const char *, checkpoint_unused, (const rt_checkpoint *a, size_t b), (a, b)) \
    X(return, rt_status, checkpoint_integer, (const rt_checkpoint *a, const char *b, int64_t c, int64_t d, int64_t *e, rt_error *f), (a, b, c, d, e, f)) \
    X(return, int64_t, device_bucket, (rt_device *a, int64_t b), (a, b)) \
    X(return, int64_t, device_best_rows, (const rt_device *a), (a)) \
    X(return, uint64_t, device_room, (rt_device *a), (a)) \
    X(return, rt_status, store_create, (rt_device *a, const char *b, rt_store **c, rt_error *d), (a, b, c, d)) \
    X(, void, store_destroy, (rt_store *a), (a)) \
    X(return, const rt_stored *, store_weight, (rt_store *a, rt_checkpoint *b, const char *const *c, int32_t d, rt_shape e, rt_weight_use f, rt_precision g), (a, b, c, d, e, f, g)) \
    X(return, const rt_stored *, store_constant, (rt_store *a, const float *b, rt_shape c, rt_weight_use d, rt_precision e), (a, b, c, d, e)) \
    X(return, const rt_stored *, store_state, (rt_store *a, rt_dtype b, rt_shape c), (a, b, c)) \
    X(return, const rt_stored *, store_cache, (rt_store *a, rt_shape b, rt_precision c), (a, b, c)) \
    X(return, uint64_t, store_bytes, (const rt_store *a), (a)) \
    X(return, rt_status, store_check, (const rt_store *a, rt_error *b), (a, b)) \
    X(return, rt_status, store_commit, (rt_store *a, rt_error *b), (a, b)) \
    X(return, rt_value, graph_input, (rt_graph *a, rt_dtype b, rt_shape c), (a, b, c)) \
    X(, void, graph_output, (rt_graph *a, rt_value b), (a, b)) \
    X(return, rt_value, graph_stored, (rt_graph *a, const rt_stored *b), (a, b)) \
    X(return, rt_value, graph_add, (rt_graph *a, rt_op b, const rt_value *c, int32_t d, const rt_attributes *e), (a, b, c, d, e)) \
    X(return, rt_shape, graph_shape, (const rt_graph *a, rt_value b), (a, b)) \
    X(return, rt_dtype, graph_dtype, (const rt_graph *a, rt_value b), (a, b)) \
    X(return, rt_status, program_create, (rt_device *a, rt_graph_builder b, const void *c, rt_program **d, rt_error *e), (a, b, c, d, e)) \
    X(, void, program_destroy, (rt_program *a), (a)) \
    X(return, rt_status, program_measure, (rt_program *a, rt_shape b, uint64_t *c, rt_error *d), (a, b, c, d)) \
    X(return, rt_status, program_prepare, (rt_program *a, rt_shape b, rt_error *c), (a, b, c)) \
    X(return, rt_status, program_run, (rt_program *a, rt_shape b, const rt_source *c, size_t d, const rt_target *e, size_t f, rt_error *g), (a, b, c, d, e, f, g)) \
    X(return, rt_status, program_post, (rt_program *a, rt_shape b, const rt_source *c, size_t d, rt_inbox *e, size_t f, rt_error *g), (a, b, c, d, e, f, g)) \
    X(return, int32_t, device_queue_depth, (const rt_device *a), (a)) \
    X(return, rt_status, inbox_create, (rt_device *a, size_t b, rt_inbox **c, rt_error *d), (a, b, c, d)) \
    X(, void, inbox_destroy, (rt_inbox *a), (a)) \
    X(return, rt_status, inbox_wait, (rt_inbox *a, const void **b, rt_error *c), (a, b, c)) \
    X(return, rt_status, checkpoint_number, (const rt_checkpoint *a, const char *b, double c, double d, double *e, rt_error *f), (a, b, c, d, e, f)) \
    X(return, const char *, checkpoint_text, (const rt_checkpoint *a, const char *b), (a, b)) \
    X(return, rt_status, checkpoint_read, (rt_checkpoint *a, const char *b, rt_shape c, float *d, rt_error *e), (a, b, c, d, e)) \
    X(return, rt_status, checkpoint_digest, (const rt_checkpoint *a, char b[RT_DIGEST_TEXT], rt_error *c), (a, b, c)) \
    X(return, rt_status, load_checkpoint, (const rt_load *a, const char *b, rt_checkpoint **c, rt_error *d), (a, b, c, d)) \
    X(, void, graph_gradients, (rt_graph *a, rt_value b, const rt_value *c, int32_t d, rt_value *e), (a, b, c, d, e)) \
    X(, void, graph_recompute, (rt_graph *a, rt_value b, rt_value c), (a, b, c)) \
    X(return, rt_status, store_read, (rt_store *a, const rt_stored *b, uint64_t c, void *d, size_t e, rt_error *f), (a, b, c, d, e, f)) \
    X(return, rt_status, store_write, (rt_store *a, const rt_stored *b, uint64_t c, const void *d, size_t e, rt_error *f), (a, b, c, d, e, f)) \
    X(return, rt_status, job_provenance, (const rt_job *a, rt_provenance *b, rt_error *c), (a, b, c)) \
    X(, void, store_rotate, (rt_store *a, bool b), (a, b)) \
    X(, void, job_choices, (const rt_job *a, char *b, size_t c), (a, b, c)) \
    X(, void, job_adopt_choices, (const rt_job *a, const char *b), (a, b)) \
    X(return, bool, text_line_is_ended, (const rt_text *a), (a)) \
    X(return, rt_status, guard_input, (const char *a, rt_error *b), (a, b)) \
    X(return, rt_status, guard_output, (const char *a, rt_error *b), (a, b)) \
    X(, void, process_lock, (void), ()) \
    X(, void, process_unlock, (void), ()) \
    X(return, const char *, checkpoint_config, (const rt_checkpoint *a), (a)) \
    X(return, rt_status, checkpoint_depend, (rt_checkpoint *a, const void *b, size_t c, rt_error *d), (a, b, c, d)) \
    X(return, rt_status, checkpoint_compare, (rt_checkpoint *a, const char *b, const char *c, bool *d, rt_error *e), (a, b, c, d, e)) \
    X(, void, checkpoint_note_correction, (rt_checkpoint *a, const char *b), (a, b)) \
    X(return, const rt_stored *, store_stacked, (rt_store *a, rt_checkpoint *b, const char *const *c, const int64_t *d, int32_t e, int64_t f, rt_precision g), (a, b, c, d, e, f, g)) \
    X(return, uint64_t, device_largest_buffer, (const rt_device *a), (a)) \
    X(return, const rt_records *, config_records, (const rt_config *a, const char *b, const rt_option *c), (a, b, c)) \
    X(return, double, graph_linear_weights, (const rt_graph *a), (a)) \
    X(return, rt_status, program_add_cost, (rt_program *a, rt_shape b, double *c, double *d, rt_error *e), (a, b, c, d, e))
/* clang-format on */

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are pieces of declarations */
#define RT_HOST_MEMBER(keyword, result, name, parameters, arguments) result(*name) parameters;
#define RT_HOST_FORWARD(keyword, result, name, parameters, arguments)                              \
    result rt_##name parameters { keyword rt_plugin_host->name arguments; }
/* NOLINTEND(bugprone-macro-parentheses) */

typedef struct rt_host {
    size_t size;
    uint32_t abi_major, abi_minor;
    RT_HOST_FUNCTIONS(RT_HOST_MEMBER)
} rt_host;

typedef enum rt_plugin_kind { RT_PLUGIN_BACKEND = 1, RT_PLUGIN_MODEL = 2 } rt_plugin_kind;

typedef struct rt_plugin {
    size_t size;
    uint32_t abi_major, abi_minor;
    size_t host_size; /* the host table that it was built for */
    rt_plugin_kind kind;
    const char *name; /* lower-case letters, digits and '_' */
    const char *summary;
    const void *table; /* an rt_backend or an rt_family */
} rt_plugin;

/* Must not touch a device or open a vendor's library. What it returns lives for good. */
__attribute__((visibility("default"))) const rt_plugin *rt_plugin_query(const rt_host *host);

/* Defines rt_plugin_query and the forwarding functions. Use it once in a plugin, and compile with
 * -fvisibility=hidden. */
#define RT_PLUGIN(kind, name, summary, table) RT_PLUGIN_WITH((void)0, kind, name, summary, table)

/* The same, and each query first evaluates `first`, which may use `host`. */
#define RT_PLUGIN_WITH(first, kind, name, summary, table)                                          \
    static const rt_host *rt_plugin_host;                                                          \
    RT_HOST_FUNCTIONS(RT_HOST_FORWARD)                                                             \
    const rt_plugin *rt_plugin_query(const rt_host *host) {                                        \
        static const rt_plugin plugin = {sizeof(rt_plugin), RT_ABI_MAJOR, RT_ABI_MINOR,            \
                                         sizeof(rt_host),   kind,         name,                    \
                                         summary,           table};                                \
        first;                                                                                     \
        if (rt_plugin_host != host) {                                                              \
            rt_plugin_host = host;                                                                 \
        }                                                                                          \
        return &plugin;                                                                            \
    }

#endif
