/* Text that is being put together. Running out of memory is sticky: check `failed` once. */
#ifndef RT_KIT_BUFFER_H
#define RT_KIT_BUFFER_H

#include "rt/program.h"

#include <stdbool.h>
#include <stddef.h>

typedef struct buffer {
    char *data;
    size_t size, capacity;
    bool failed;
} buffer;

void buffer_add(buffer *text, const void *data, size_t size);
void buffer_repeat(buffer *text, char letter, size_t count);
RT_PRINTF(2, 3) void buffer_print(buffer *text, const char *format, ...);
void buffer_free(buffer *text);

/* For a program's inputs that grow row by row */

void buffers_free(buffer *buffers, int32_t count);

/* Empties the buffers. What they held lasts until the next addition. */
rt_status buffers_hand_over(buffer *buffers, int32_t count, rt_source *inputs, rt_error *error);

#endif
