/* BGZF on several threads. Blocks come out in order, on the caller's thread, and are the same
 * however many threads there are and however the text arrives. */
#ifndef RT_KIT_COMPRESSOR_H
#define RT_KIT_COMPRESSOR_H

#include "rt/status.h"

#include <stddef.h>
#include <stdint.h>

/* The text in a full block */
enum { COMPRESSOR_BLOCK = 0xFF00 };

typedef struct compressor compressor;
typedef rt_status compressor_sink(void *context, const void *data, size_t size, rt_error *error);

/* `level` is from 1 to 9, or 0 for the usual. NULL if memory ran out. */
compressor *compressor_create(int32_t level, compressor_sink *sink, void *context);
void compressor_destroy(compressor *blocks);

rt_status compressor_add(compressor *blocks, const void *data, size_t size, rt_error *error);

/* Sends on every full block, and gives the text that is left over. */
rt_status compressor_drain(compressor *blocks, const void **tail, size_t *size, rt_error *error);

/* Sends on everything, and then the empty block that marks the end of a file. */
rt_status compressor_end(compressor *blocks, rt_error *error);

#endif
