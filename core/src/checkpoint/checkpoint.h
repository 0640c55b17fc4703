#ifndef RT_CHECKPOINT_CHECKPOINT_H
#define RT_CHECKPOINT_CHECKPOINT_H

#include "base/support.h"
#include "rt/checkpoint.h"

#include <jansson.h>

/* The limit on a safetensors header, which is the format's own, and on a JSON file. */
#define MOST_JSON_BYTES 100000000

typedef enum source_type {
    SOURCE_F32,
    SOURCE_F16,
    SOURCE_BF16,
    SOURCE_RANDOM,
    SOURCE_OTHER, /* listed, but of no use as a weight */
} source_type;

/* Where a weight's numbers come from: dense and little-endian, with no alignment. */
typedef struct source_tensor {
    source_type type;
    rt_shape shape;
    const unsigned char *data;
    uint64_t bytes;
    bool mapped;
    uint64_t seed; /* for SOURCE_RANDOM */
} source_tensor;

/* Widens `count` elements from element `first` on. Any number of threads may call it at once. */
void source_read(const source_tensor *source, int64_t first, int64_t count, float *values);

/* Drops a mapped tensor's pages from this process. They come back if it is read again. */
void source_release(const source_tensor *source);

typedef struct checkpoint_entry {
    char *name;
    char type_name[12];
    source_tensor source;
    bool used;
} checkpoint_entry;

typedef struct mapped_file {
    const unsigned char *data;
    size_t bytes;
} mapped_file;

struct rt_checkpoint {
    char *path;
    char *config_path;
    json_t *config; /* NULL if there is none */
    LIST(mapped_file) files;
    LIST(checkpoint_entry) entries; /* sorted by name once open */
};

/* Maps a regular file for as long as the checkpoint is open. */
rt_status checkpoint_map(rt_checkpoint *checkpoint, const char *path, mapped_file *file,
                         rt_error *error);

/* Parses a JSON object. `what` names it in messages. */
rt_status checkpoint_parse_json(const unsigned char *text, size_t bytes, const char *path,
                                const char *what, json_t **object, rt_error *error);

/* Adds the tensors of one file. */
rt_status safetensors_read(rt_checkpoint *checkpoint, const char *path, rt_error *error);

/* Finds a tensor that must be there, with that shape and a floating type, and marks it as used. */
rt_status checkpoint_take(rt_checkpoint *checkpoint, const char *name, const rt_shape *shape,
                          source_tensor *source, rt_error *error);

#endif
