/* A Python pickle as plain data. Nothing is imported or called: an instance is kept as the name of
 * what would make it, with its arguments and state. Values may be shared, and may form cycles. */
#ifndef RT_CHECKPOINT_PICKLE_H
#define RT_CHECKPOINT_PICKLE_H

#include "checkpoint/checkpoint.h"

typedef enum pickle_kind {
    PICKLE_NONE, /* and an integer that needs over 64 bits */
    PICKLE_BOOLEAN,
    PICKLE_INTEGER,
    PICKLE_FLOAT,
    PICKLE_TEXT,
    PICKLE_BYTES,
    PICKLE_LIST, /* and a tuple, a set, or an instance that was appended to */
    PICKLE_DICT, /* and an instance that was given items */
    PICKLE_GLOBAL,
    PICKLE_INSTANCE,
    PICKLE_PERSISTENT, /* a reference to something outside the pickle, described by `arguments` */
} pickle_kind;

typedef LIST(struct pickled *) pickled_list;

typedef struct pickled {
    pickle_kind kind;
    union {
        int64_t integer;
        double number;
        mapped_file text; /* within the pickle's own bytes */
        struct {
            const struct pickled *module, *name;
        };
        struct {
            const struct pickled *maker, *arguments, *state; /* each may be NULL */
        };
    };
    pickled_list items; /* a dict's keys and values take turns */
    struct pickled *older;
} pickled;

typedef struct pickle {
    const pickled *root;
    pickled *newest; /* the head of a chain of all the values */
} pickle;

/* Reads one pickle from the start of `input`, and moves `input` past it. Free it even if this
 * fails. */
rt_status pickle_read(mapped_file *input, pickle *parsed, rt_error *error);
void pickle_free(pickle *parsed);

/* All of these take NULL for a value, so that a path into untrusted data needs only one check. */

static inline bool pickle_is(const pickled *value, pickle_kind kind) {
    return value != NULL && value->kind == kind;
}

static inline const pickled *pickle_item(const pickled *list, size_t index) {
    return pickle_is(list, PICKLE_LIST) && index < list->items.count ? list->items.items[index]
                                                                     : NULL;
}

static inline bool pickle_is_text(const pickled *value, const char *text) {
    return pickle_is(value, PICKLE_TEXT) && value->text.bytes == strlen(text) &&
           memcmp(value->text.data, text, value->text.bytes) == 0;
}

/* The module is not compared, since libraries move things between their modules. */
static inline bool pickle_is_global(const pickled *value, const char *name) {
    return pickle_is(value, PICKLE_GLOBAL) && pickle_is_text(value->name, name);
}

static inline bool pickle_is_made_by(const pickled *value, const char *name) {
    return pickle_is(value, PICKLE_INSTANCE) && pickle_is_global(value->maker, name);
}

/* The value under a text key, among the first `most` of a dict; else NULL. */
static inline const pickled *pickle_find(const pickled *dict, const char *key, size_t most) {
    const size_t count = dict != NULL && dict->kind == PICKLE_DICT ? dict->items.count / 2 : 0;
    for (size_t i = 0; i < count && i < most; i++) {
        if (pickle_is_text(dict->items.items[2 * i], key)) {
            return dict->items.items[2 * i + 1];
        }
    }
    return NULL;
}

#endif
