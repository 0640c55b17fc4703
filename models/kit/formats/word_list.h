/* Lists in the source code, as one string with a space between the words. */
#ifndef RT_KIT_WORD_LIST_H
#define RT_KIT_WORD_LIST_H

#include <fnmatch.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

enum { LISTED_WORD_SIZE = 128 };

/* Copies the first word, and moves `list` past it. False at the end. */
static inline bool word_list_next(const char **list, char word[LISTED_WORD_SIZE]) {
    const size_t length = strcspn(*list, " ");
    snprintf(word, LISTED_WORD_SIZE, "%.*s", (int)length, *list);
    *list += length + strspn(*list + length, " ");
    return length > 0;
}

/* Whether `name` matches one of the shell patterns. */
static inline bool word_list_matches(const char *patterns, const char *name) {
    for (char pattern[LISTED_WORD_SIZE]; word_list_next(&patterns, pattern);) {
        if (fnmatch(pattern, name, 0) == 0) {
            return true;
        }
    }
    return false;
}

#endif
