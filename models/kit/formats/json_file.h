#ifndef RT_KIT_JSON_FILE_H
#define RT_KIT_JSON_FILE_H

#include "rt/status.h"

#include <jansson.h>
#include <stdbool.h>

/* From anything that rt/text.h reads, up to 100 MB. */
rt_status json_file_read(const char *path, json_t **root, rt_error *error);

/* False unless `list` is `count` numbers that f32 can hold. */
bool json_read_floats(const json_t *list, size_t count, float *values);

#endif
