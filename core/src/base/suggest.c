#include "base/suggest.h"

#include "base/support.h"

#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum { LONGEST = 48 };

static size_t smaller(size_t a, size_t b) { return a < b ? a : b; }

/* Counts insertions, deletions, replacements and swaps of neighbours. */
static size_t edit_distance(const char *a, const char *b) {
    const size_t rows = strlen(a);
    const size_t columns = strlen(b);
    if (rows > LONGEST || columns > LONGEST) {
        return SIZE_MAX;
    }
    size_t cost[LONGEST + 1][LONGEST + 1];
    for (size_t i = 0; i <= rows; i++) {
        for (size_t j = 0; j <= columns; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            cost[i][j] = smaller(smaller(cost[i - 1][j], cost[i][j - 1]) + 1,
                                 cost[i - 1][j - 1] + (a[i - 1] != b[j - 1]));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
                cost[i][j] = smaller(cost[i][j], cost[i - 2][j - 2] + 1);
            }
        }
    }
    return cost[rows][columns];
}

void suggestion_offer(suggestion *best, const char *name) {
    const size_t length = strlen(best->typed);
    size_t distance = edit_distance(best->typed, name);
    /* A shortened or lengthened name, such as 'temp' or 'batch_size', is near too. */
    const size_t shared = smaller(length, strlen(name));
    if (shared >= 3 && strncmp(best->typed, name, shared) == 0) {
        distance = smaller(distance, 2);
    }
    const size_t allowed = length < 4 ? 1 : 2;
    if (distance <= allowed && (best->nearest == NULL || distance < best->distance)) {
        best->nearest = name;
        best->distance = distance;
    }
}

const char *suggestion_text(suggestion *best) {
    best->text[0] = '\0';
    if (best->nearest != NULL) {
        snprintf(best->text, sizeof best->text, "; did you mean '%s'?", best->nearest);
    }
    return best->text;
}

rt_status choose_names(rt_setting list, const char *const *names, size_t count, const char *kind,
                       bool *chosen, rt_error *error) {
    const char *item;
    for (size_t length; (length = text_next_item(&list.text, ", ", &item)) > 0;) {
        char name[64];
        snprintf(name, sizeof name, "%.*s", (int)length, item);
        suggestion best = {.typed = name};
        size_t at = 0;
        for (; at < count && (names[at] == NULL || strcmp(names[at], name) != 0); at++) {
            if (names[at] != NULL) {
                suggestion_offer(&best, names[at]);
            }
        }
        if (at == count) {
            return RT_FAIL(error, RT_ERROR_INPUT, "%s: '%s' is not %s%s", list.origin, name, kind,
                           suggestion_text(&best));
        }
        chosen[at] = true;
    }
    return RT_OK;
}
