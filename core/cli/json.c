#include "cli.h"

#include <stdlib.h>

rt_status print_json(json_t *value, rt_error *error) {
    char *text = json_dumps(value, JSON_INDENT(2) | JSON_REAL_PRECISION(9));
    json_decref(value);
    if (text == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    puts(text);
    free(text);
    return RT_OK;
}

json_t *json_text(const char *text) {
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

void json_set_figure(json_t *object, const char *key, double value) {
    json_t *number = json_real(value);
    json_object_set_new(object, key, number != NULL ? number : json_null());
}
