/* Small helpers for the whole core. */
#ifndef RT_BASE_SUPPORT_H
#define RT_BASE_SUPPORT_H

#include "rt/status.h"
#include "rt/tensor.h"

#include <locale.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* A growing array. LIST_PUSH yields a zeroed new item, or NULL if memory ran out. */
#define LIST(type)                                                                                 \
    struct {                                                                                       \
        type *items; /* NOLINT(bugprone-macro-parentheses) */                                      \
        size_t count, capacity;                                                                    \
    }
#define LIST_PUSH(list)                                                                            \
    list_push(&(list)->items, &(list)->count, &(list)->capacity, sizeof *(list)->items)
void *list_push(void *items_address, size_t *count, size_t *capacity, size_t item_size);

/* Like sprintf into new memory; NULL if it ran out. */
RT_PRINTF(1, 2) char *text_printf(const char *format, ...);

/* Adds to the string in `text`, and cuts off what does not fit. */
RT_PRINTF(3, 4) void text_append(char *text, size_t size, const char *format, ...);

/* Finds the next item of a list such as "a, b", with blanks trimmed, and moves the cursor past it.
 * Empty items are skipped. Returns its length, or 0 at the end. */
size_t text_next_item(const char **cursor, const char *separators, const char **item);

/* `name` in the folder that holds `file`, or `name` itself if it is absolute; in new memory. */
char *path_beside(const char *file, const char *name);

/* Copies between two versions of a struct that starts with its size. `to` keeps its own size, and
 * its members that `from` lacks become zero. */
void sized_copy(void *to, const void *from);

/* Runs a statement with numbers read and written the C way, whatever the program's locale. */
#define IN_C_LOCALE(statement)                                                                     \
    do {                                                                                           \
        const locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);                                  \
        const locale_t before = uselocale(plain);                                                  \
        statement; /* NOLINT(bugprone-macro-parentheses) */                                        \
        uselocale(before);                                                                         \
        if (plain != NULL) {                                                                       \
            freelocale(plain);                                                                     \
        }                                                                                          \
    } while (0)

/* The most elements in a tensor: far above any memory, and far below any overflow. */
#define MOST_ELEMENTS (INT64_C(1) << 48)
bool shape_is_valid(const rt_shape *shape);

#define SHAPE_TEXT 160
const char *shape_text(const rt_shape *shape, char text[SHAPE_TEXT]);

/* A row-major tensor with no buffer. */
rt_tensor tensor_dense(rt_dtype dtype, rt_shape shape);

static inline uint64_t align_up(uint64_t value, uint64_t unit) {
    return (value + unit - 1) / unit * unit;
}

#endif
