/* What a checkpoint has besides the weights that a model declares: further tensors and files. */
#ifndef RT_KIT_MODEL_FILES_H
#define RT_KIT_MODEL_FILES_H

#include "rt/checkpoint.h"

#include <jansson.h>
#include <limits.h>

/* Refuses a tensor that nothing has used, unless it matches one of the shell patterns in
 * `harmless`, which spaces separate. The rest says which model it has no place in. */
RT_PRINTF(4, 5)
rt_status model_refuse_unused(const rt_checkpoint *checkpoint, const char *harmless,
                              rt_error *error, const char *format, ...);

/* If both tensors are there, `copy` must have the numbers of `original`. It then counts as used. */
rt_status model_check_copy(rt_checkpoint *checkpoint, const char *original, const char *copy,
                           rt_error *error);

/* For a model in which rt 0.1.0 took the embedding for the head, whatever the file held */
rt_status model_note_own_head(rt_checkpoint *checkpoint, const char *embedding, const char *head,
                              rt_error *error);

/* The path of a file in the model's folder, or beside its weights. It is empty if there is none. */
rt_status model_find_file(const rt_checkpoint *checkpoint, const char *name, char path[PATH_MAX],
                          rt_error *error);

/* Reads such a file. `contents` is NULL if there is none. */
rt_status model_read_json(const rt_checkpoint *checkpoint, const char *name, json_t **contents,
                          rt_error *error);

#endif
