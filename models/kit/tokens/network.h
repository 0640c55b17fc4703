/* What the tasks ask of a kit_network, and the hooks for a family that builds its own tasks. */
#ifndef RT_KIT_TOKENS_NETWORK_H
#define RT_KIT_TOKENS_NETWORK_H

#include "rt/kit/tokens.h"

/* The kit's tasks need an rt_network that starts with a kit_network. */
static inline const kit_network *network_of(const rt_network *network) {
    return (const kit_network *)(const void *)network;
}

/* Starts it with no tokens and no sizes. */
void network_start(kit_network *network, const kit_token_model *type, void *model,
                   const rt_load *request);
void network_free(kit_network *network);

typedef struct molecule {
    const char *sequence, *sequences, *letter; /* the words for them */
    const char *standard_letters;
    char unknown;
} molecule;
const molecule *network_molecule(const kit_network *network);

/* Each fails with the reason if the network lacks it. */
rt_status network_require_head(const kit_network *network, rt_error *error);
rt_status network_require_contacts(const kit_network *network, rt_error *error);
rt_status network_require_letters(const kit_network *network, rt_error *error);

/* Puts the start and end tokens round a sequence's tokens, and gives the count. `framed` needs room
 * for two more. */
int32_t network_frame(const kit_network *network, const int32_t *tokens, int32_t count,
                      int32_t *framed);

/* The index of a sequence's first token among those */
static inline int32_t network_first_row(const kit_network *network) { return network->start >= 0; }

/* The most tokens that fit between the start and end tokens */
static inline int64_t network_longest(const kit_network *network) {
    return network->most_tokens > 0
               ? network->most_tokens - (network->start >= 0) - (network->end >= 0)
               : INT32_MAX;
}

/* Past this many tokens, a sequence is long. */
static inline int32_t network_usual_length(const kit_network *network) {
    return network->trained_length > 0 ? network->trained_length
                                       : (int32_t)network_longest(network);
}

/* Reads a list option of token ids into new memory. Free that whatever happens. */
rt_status network_read_tokens(const kit_network *network, rt_setting list, int32_t **tokens,
                              int32_t *count, rt_error *error);

#endif
