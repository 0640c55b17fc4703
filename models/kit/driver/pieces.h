/* The pieces of a merge, checked to be the whole shards of one job, each once. */
#ifndef RT_KIT_PIECES_H
#define RT_KIT_PIECES_H

#include "driver/receipt.h"

/* Start it as zeros, and free it whatever happens. */
typedef struct pieces {
    size_t count;
    const char **paths; /* in order, once checked */
    receipt *receipts;
} pieces;

/* What a pattern such as part* also finds beside a piece is passed over. If the first piece is of
 * another family, it reads no more and leaves none. */
rt_status pieces_read(pieces *all, const char *const *paths, size_t count, const char *family,
                      rt_error *error);

/* Puts them in order. They must be all the shards, or else `lanes` neighbours that make up one. */
rt_status pieces_check(pieces *all, uint64_t lanes, rt_error *error);

/* The account of their union. Free it whatever happens. */
rt_status pieces_sum(const pieces *all, account *sum, rt_error *error);
void pieces_free(pieces *all);

#endif
