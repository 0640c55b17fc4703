#include "base/support.h"

#include "rt/lock.h"
#include "rt/observer.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <time.h>

double rt_clock_seconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void rt_process_lock(void) { pthread_mutex_lock(&lock); }

void rt_process_unlock(void) { pthread_mutex_unlock(&lock); }

void *list_push(void *items_address, size_t *count, size_t *capacity, size_t item_size) {
    char *items;
    memcpy(&items, items_address, sizeof items);
    if (*count == *capacity) {
        const size_t larger = *capacity == 0 ? 16 : 2 * *capacity;
        items = reallocarray(items, larger, item_size);
        if (items == NULL) {
            return NULL;
        }
        memcpy(items_address, &items, sizeof items);
        *capacity = larger;
    }
    return memset(items + (*count)++ * item_size, 0, item_size);
}

char *text_printf(const char *format, ...) {
    char *text;
    va_list arguments;
    va_start(arguments, format);
    const int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return length < 0 ? NULL : text;
}

void text_append(char *text, size_t size, const char *format, ...) {
    const size_t used = strlen(text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text + used, size - used, format, arguments);
    va_end(arguments);
}

size_t text_next_item(const char **cursor, const char *separators, const char **item) {
    const char *at = *cursor;
    while (*at != '\0' && (*at == ' ' || *at == '\t' || strchr(separators, *at) != NULL)) {
        at++;
    }
    size_t length = strcspn(at, separators);
    *item = at;
    *cursor = at + length;
    while (length > 0 && (at[length - 1] == ' ' || at[length - 1] == '\t')) {
        length--;
    }
    return length;
}

char *path_beside(const char *file, const char *name) {
    const char *slash = name[0] == '/' ? NULL : strrchr(file, '/');
    return text_printf("%.*s%s", slash == NULL ? 0 : (int)(slash + 1 - file), file, name);
}

void sized_copy(void *to, const void *from) {
    const size_t to_size = *(const size_t *)to;
    const size_t from_size = *(const size_t *)from;
    memset(to, 0, to_size);
    memcpy(to, from, from_size < to_size ? from_size : to_size);
    memcpy(to, &to_size, to_size < sizeof to_size ? 0 : sizeof to_size);
}

bool shape_is_valid(const rt_shape *shape) {
    if (shape->rank < 0 || shape->rank > RT_MAX_RANK) {
        return false;
    }
    int64_t count = 1;
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        const int64_t extent = shape->extent[axis];
        if (extent < 0 || extent > MOST_ELEMENTS / count) {
            return false;
        }
        count *= extent > 0 ? extent : 1;
    }
    return true;
}

const char *shape_text(const rt_shape *shape, char text[SHAPE_TEXT]) {
    snprintf(text, SHAPE_TEXT, "[");
    for (int32_t axis = 0; axis < shape->rank && axis < RT_MAX_RANK; axis++) {
        text_append(text, SHAPE_TEXT, "%s%" PRId64, axis > 0 ? ", " : "", shape->extent[axis]);
    }
    text_append(text, SHAPE_TEXT, "]");
    return text;
}

rt_tensor tensor_dense(rt_dtype dtype, rt_shape shape) {
    rt_tensor tensor = {.layout = RT_LAYOUT_STRIDED, .dtype = dtype, .shape = shape};
    int64_t count = 1;
    for (int32_t axis = shape.rank - 1; axis >= 0; axis--) {
        tensor.stride[axis] = count;
        count *= shape.extent[axis];
    }
    tensor.bytes = (uint64_t)count * rt_dtype_size(dtype);
    return tensor;
}
