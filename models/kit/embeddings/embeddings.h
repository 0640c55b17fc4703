/* The output of `rt embed`. TSV is written as it comes. For the other formats, records go to the
 * spool in a form of their own, and the output is assembled from that. */
#ifndef RT_KIT_EMBEDDINGS_H
#define RT_KIT_EMBEDDINGS_H

#include "driver/file.h"
#include "driver/merge.h"

/* Both are in the order of their options' words. */
typedef enum embedding_kind {
    KIND_MEAN,
    KIND_PER_TOKEN,
    KIND_FIRST,
    KIND_CONTACTS,
    KIND_COUNT
} embedding_kind;
typedef enum embedding_format {
    FORMAT_AUTO,
    FORMAT_TSV,
    FORMAT_HDF5,
    FORMAT_NUMPY,
    FORMAT_TORCH
} embedding_format;
extern const rt_option embeddings_include, embeddings_format;

typedef struct embeddings {
    uint32_t kinds; /* a bit for each */
    const int32_t *layers;
    int32_t layer_count;
    int64_t width;

    /* embeddings_settle sets these. */
    embedding_format format;
    const rt_observer *observer;
    char tag[24];
} embeddings;

typedef struct embedding {
    const char *id, *header; /* UTF-8 */
    int64_t length;
    /* For each kind but contacts, [layers][1 or length][width]; then contacts [length][length] */
    const float *values;
} embedding;

static inline bool has_kind(const embeddings *all, embedding_kind kind) {
    return (all->kinds >> kind & 1U) != 0;
}

/* Where a kind starts in a record's values. KIND_COUNT gives their number. */
size_t embedding_offset(const embeddings *all, embedding_kind kind, int64_t length);

/* The layers that a list names, each once and in rising order. Below 0 they count from `last`.
 * `layers` has room for them all. */
rt_status embeddings_read_layers(rt_setting list, int64_t last, int32_t *layers, int32_t *count,
                                 rt_error *error);

/* Chooses the format by the job's options, and checks that it can hold what is wanted. `input` may
 * be NULL. */
rt_status embeddings_settle(embeddings *all, const rt_job *job, const char *input, rt_error *error);

void embeddings_add(const embeddings *all, const embedding *next, buffer *text);

/* For the driver. `all` must stay where it is. */
driver_file embeddings_file(embeddings *all);

/* For rt_family.merge, and the formats that it knows */
rt_status embeddings_merge(const rt_merge_request *request, bool *is_own, rt_error *error);
#define EMBEDDINGS_FORMATS                                                                         \
    {"h5", .assemble = join_hdf5}, { "npy", .assemble = join_numpy }
rt_status join_hdf5(const char *const *pieces, size_t count, const char *path,
                    const rt_observer *observer, rt_error *error);
rt_status join_numpy(const char *const *pieces, size_t count, const char *path,
                     const rt_observer *observer, rt_error *error);

#endif
