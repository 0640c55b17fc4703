#include "formats/json_file.h"

#include "formats/buffer.h"
#include "json_text.h"
#include "rt/text.h"

#include <float.h>
#include <math.h>

enum { MOST_BYTES = 100000000 };

static rt_status parse(rt_text *file, const char *path, buffer *text, json_t **root,
                       rt_error *error) {
    for (char *line = ""; line != NULL;) {
        RT_TRY(rt_text_read(file, &line, error));
        buffer_print(text, "%s\n", line != NULL ? line : "");
        if (text->size > MOST_BYTES) {
            return RT_FAIL(error, RT_ERROR_INPUT, "%s: it is over the limit of 100 MB", path);
        }
    }
    if (text->failed) {
        return RT_FAIL_MEMORY(error);
    }
    json_error_t fault;
    if (json_text_parse(text->data, text->size, JSON_REJECT_DUPLICATES, root, &fault) ==
        RT_ERROR_MEMORY) {
        return RT_FAIL_MEMORY(error);
    }
    return *root != NULL ? RT_OK
                         : RT_FAIL(error, RT_ERROR_INPUT, "%s:%d: not valid JSON: %s", path,
                                   fault.line, fault.text);
}

rt_status json_file_read(const char *path, json_t **root, rt_error *error) {
    rt_text *file;
    RT_TRY(rt_text_open(path, MOST_BYTES, &file, error));
    buffer text = {0};
    const rt_status status = parse(file, path, &text, root, error);
    buffer_free(&text);
    rt_text_close(file);
    return status;
}

bool json_read_floats(const json_t *list, size_t count, float *values) {
    bool is_fine = json_array_size(list) == count;
    for (size_t i = 0; is_fine && i < count; i++) {
        const json_t *item = json_array_get(list, i);
        is_fine = json_is_number(item) && fabs(json_number_value(item)) <= (double)FLT_MAX;
        values[i] = is_fine ? (float)json_number_value(item) : 0;
    }
    return is_fine;
}
