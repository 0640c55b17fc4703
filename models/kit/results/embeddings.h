/* The result of `embed`. Its fields are "id", "layers" and one for each kind. */
#ifndef RT_KIT_EMBEDDINGS_H
#define RT_KIT_EMBEDDINGS_H

#include "formats/source.h"
#include "results/results.h"

/* In the order of the words of embeddings_include */
typedef enum embedding_kind {
    KIND_MEAN,
    KIND_PER_TOKEN,
    KIND_FIRST,
    KIND_CONTACTS,
    KIND_COUNT
} embedding_kind;
extern const rt_option embeddings_include, embeddings_format;

typedef struct embeddings {
    uint32_t kinds; /* a bit for each */
    const int32_t *layers;
    int32_t layer_count;
    int64_t width;
    record_source input; /* names the job's spool in a folder that jobs share */
} embeddings;

typedef struct embedding {
    const char *id, *header; /* UTF-8 */
    int64_t length;
    /* For each kind but contacts, [layers][1 or length][width]; then contacts [length][length] */
    const float *values;
} embedding;

static inline bool has_kind(const embeddings *layout, embedding_kind kind) {
    return (layout->kinds >> kind & 1U) != 0;
}

/* Where a kind starts in a record's values. KIND_COUNT gives their number. */
size_t embedding_offset(const embeddings *layout, embedding_kind kind, int64_t length);

/* The layers that a list names, each once and in rising order. Below 0 they count from `last`.
 * `layers` has room for them all. */
rt_status embeddings_read_layers(rt_setting list, int64_t last, int32_t *layers, int32_t *count,
                                 rt_error *error);

/* For an output that has `embeddings` in place of fields */
void results_add_embedding(result_sink *out, const embedding *next);

#endif
