/* Packed sequences, for the cases of attention and of its gradient. */
#ifndef RT_CHECK_PACKED_H
#define RT_CHECK_PACKED_H

#include "check/cases.h"

enum { MOST_SEQUENCES = 80 };

typedef struct packed {
    int64_t heads, groups, size, value_size;
    rt_precision precision;
    bool causal;
    int64_t reach;   /* 0: no relative table */
    int64_t longest; /* 0: no dense bias */

    int32_t sequences;
    int32_t query_offsets[MOST_SEQUENCES + 1], key_offsets[MOST_SEQUENCES + 1];
    int64_t queries, keys;
    float scale;
    float *query, *key, *value, *relative, *bias;
} packed;

/* Fills in the second part. lengths: the queries and keys of each sequence. The first query is in
 * no sequence, and nor are the last two queries and keys. */
void packed_fill(packed *at, const int32_t (*lengths)[2], size_t sequences);

/* Rounds query, key and value to bf16, if that is the precision. */
void packed_round(const packed *at);

/* Sets the softmax's weights for a query's head, and returns how many keys it sees. */
int64_t packed_weights(const packed *at, int32_t sequence, int64_t query, int64_t head,
                       double *weights);

/* Gives the two vectors of offsets, and then any table and bias. */
void packed_give(trial *test, const packed *at, rt_attention_inputs *in);

#endif
