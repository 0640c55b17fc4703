/* Text that is being put together. Running out of memory is sticky: check `failed` once. */
#ifndef RT_COMMON_BUFFER_H
#define RT_COMMON_BUFFER_H

#include "rt/status.h"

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

#endif
