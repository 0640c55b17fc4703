/* The stretch of a contig that the model sees round a variant, as GenoLeWM cuts and pools it. */
#ifndef RT_CARBON_WINDOWS_H
#define RT_CARBON_WINDOWS_H

#include "llama.h"
#include "variants/alleles.h"

/* Centred on the edit's first base, and clamped to the contig. */
int64_t window_start(const edit *change, int32_t size);

/* A contig that is too short is padded with A. */
rt_status window_read(const reference *genome, const edit *change, int32_t size, char *window,
                      rt_error *error);

/* Applies the edit and restores the length, by trimming or with N: on the right if the edit is in
 * the left half, and otherwise on the left. */
void window_edit(const char *window, const edit *change, int32_t size, char *edited);

/* Both tags and the 6-mers between them */
static inline int32_t window_token_count(int32_t size) {
    return 2 + (size + WORD_SIZE - 1) / WORD_SIZE;
}

/* A short tail is padded with A, and a 6-mer with any other letter than A, C, G and T is unknown.
 * The first gives the count, and the second adds the tags. */
int32_t window_words(const llama *network, const char *window, int32_t size, int32_t *tokens);
void window_tokens(const llama *network, const char *window, int32_t size, int32_t *tokens);

/* In the order of the option's words. The release pooled one token to the left of the locus. */
typedef enum state_mode { STATE_AS_RELEASED, STATE_RAW, STATE_NORMALISED } state_mode;
extern const rt_option window_state, window_radius;

/* A state is the mean of the rows within `radius` of the locus's. */
typedef struct pooling {
    state_mode mode;
    int32_t radius; /* below 0 for all rows, with the tags' */
} pooling;

typedef struct row_span {
    int32_t first, end;
} row_span;

/* `locus` counts from 0, and below that means none. */
row_span window_pooled_rows(pooling how, int64_t locus, int32_t size);

/* The sum of `count` rows, in f64. */
void sum_rows(const float *values, int32_t count, int64_t width, double *sum);

/* Turns the sum of `count` rows into a state. */
void state_from_sum(pooling how, int32_t count, int64_t width, double *sum);

#endif
