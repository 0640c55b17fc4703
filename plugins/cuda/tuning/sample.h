/* A span again, on made-up tensors of its own shapes, types and strides, in memory of their own. A
 * trial on it touches nothing of the job's. */
#ifndef RT_CUDA_SAMPLE_H
#define RT_CUDA_SAMPLE_H

#include "tuning/operations.h"

enum { MOST_REGIONS = MOST_JOINED * 16 };

typedef enum filling { NOISE, CONSTANT, GUARD, POISON, INDICES, UNFILLED } filling;

/* Part of a copy's memory */
typedef struct region {
    uint64_t offset, bytes;
    filling with;
    rt_dtype dtype;    /* of noise, and of what is compared */
    float least, most; /* of noise; a constant or a guard is the byte `least` */
    int32_t step, input;
    /* The numbers that a candidate must get right, if any: where they start, and how many. */
    uint64_t skipped_bytes;
    int64_t compared;
    int64_t width, skipped_columns; /* the first of each row, which may be left unwritten */
    float bound;                    /* on their error, as a share of the largest */
    bool is_written;
} region;

/* It has several copies, so that timing can go round more memory than L2 holds, and one more of
 * what is written, for the expected results. */
typedef struct sample {
    rt_step steps[MOST_JOINED]; /* with offsets within a copy */
    size_t count;
    region regions[MOST_REGIONS];
    size_t region_count;
    uint64_t bytes, written_bytes; /* of a copy; what is written comes first */
    int64_t copies;
    rt_buffer *buffer;
} sample;

enum { EXPECTED = -1 }; /* as a copy: that of the expected results, with copy 0's inputs */

/* If memory is short, the batch is halved until it fits. Release the buffer whatever happens. */
rt_status sample_make(rt_context *context, const operation *op, const span *real, sample *made,
                      rt_error *error);

/* Fills all of a copy, or only what the steps write. */
void sample_fill(emitter *to, const sample *of, int64_t copy, bool only_written);

bool sample_emit(emitter *to, const sample *of, int64_t copy, const candidate *kernel,
                 const span *real);

void *sample_address(const sample *of, int64_t copy, uint64_t offset);

#endif
