/* The stretch of a contig that the model sees round a variant, as GenoLeWM cuts it. */
#ifndef RT_CARBON_WINDOWS_H
#define RT_CARBON_WINDOWS_H

#include "network.h"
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
 */
void window_tokens(const rt_network *network, const char *window, int32_t size, int32_t *tokens);

#endif
