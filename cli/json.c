#include "cli.h"

#include <stdlib.h>

rt_status print_json(json_t *value, rt_error *error) {
    char *text = json_text_of(value, JSON_INDENT(2) | JSON_REAL_PRECISION(9));
    json_decref(value);
    if (text == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    puts(text);
    free(text);
    return RT_OK;
}

void json_set_figure(json_t *object, const char *key, double value) {
    json_object_set_new(object, key, json_figure(value));
}
