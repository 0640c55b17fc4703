/* The files beside a model's weights, such as its tokenizer's. */
#ifndef RT_KIT_MODEL_FILES_H
#define RT_KIT_MODEL_FILES_H

#include "rt/checkpoint.h"

#include <jansson.h>
#include <limits.h>

/* The path of a file in the model's folder, or beside its weights. It is empty if there is none. */
rt_status model_find_file(const rt_checkpoint *checkpoint, const char *name, char path[PATH_MAX],
                          rt_error *error);

/* Reads such a file. `contents` is NULL if there is none. */
rt_status model_read_json(const rt_checkpoint *checkpoint, const char *name, json_t **contents,
                          rt_error *error);

#endif
