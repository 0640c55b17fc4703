/* Helpers round Jansson, for the core, the tools and the families. */
#ifndef RT_SHARED_JSON_TEXT_H
#define RT_SHARED_JSON_TEXT_H

#include "rt/status.h"

#include <errno.h>
#include <jansson.h>
#include <math.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

/* A JSON string, with '?' for bytes that are not UTF-8, as a path may have. */
static inline json_t *json_text(const char *text) {
    json_t *value = json_string(text);
    char *plain = value == NULL ? strdup(text) : NULL;
    if (plain != NULL) {
        for (char *at = plain; *at != '\0'; at++) {
            *at = (char)((unsigned char)*at > 0x7F ? '?' : *at);
        }
        value = json_string(plain);
        free(plain);
    }
    return value;
}

/* Null for a number that is not finite. */
static inline json_t *json_figure(double value) {
    return isfinite(value) ? json_real(value) : json_null();
}

/* Reads an object or an array. RT_ERROR_INPUT comes with `fault`. */
static inline rt_status json_text_parse(const char *text, size_t size, size_t flags, json_t **value,
                                        json_error_t *fault) {
    errno = 0;
    *value = json_loadb(text, size, flags, fault);
    return *value != NULL ? RT_OK : errno == ENOMEM ? RT_ERROR_MEMORY : RT_ERROR_INPUT;
}

#endif
