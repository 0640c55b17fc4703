/* A run's folder. Each file takes its name only when whole, and the state file alone says how far
 * the run has come, so a kill at any moment leaves a folder that resumes. */
#ifndef RT_KIT_FOLDER_H
#define RT_KIT_FOLDER_H

#include "layers/weights.h"
#include "rt/observer.h"

#include <jansson.h>
#include <limits.h>

#define MODEL_FILE "model.safetensors"
#define STATE_FILE "state.safetensors"
enum { TRAINING_FORMAT_VERSION = 1 };

typedef struct training_folder {
    const char *path;
    const rt_observer *observer;
    int lock;    /* a descriptor, or −1 */
    bool is_new; /* made by this run */
    bool has_state;
    char *config;             /* as text, once it has been written */
    const char *weights_file; /* NULL for MODEL_FILE */
} training_folder;

static inline const char *folder_weights_file(const training_folder *folder) {
    return folder->weights_file != NULL ? folder->weights_file : MODEL_FILE;
}

/* Makes the folder and locks it. One that has files is refused, unless a run left them and this one
 * `resumes`. Close it whatever happens. */
rt_status folder_open(training_folder *folder, bool resumes, rt_error *error);
void folder_close(training_folder *folder);

/* For a model that has no state to resume: a later run then takes the folder only if it is empty.
 * A new folder that is still empty is removed. */
void folder_unmark(const training_folder *folder);

const char *folder_path(const training_folder *folder, const char *name, char path[PATH_MAX]);

rt_status folder_write(const training_folder *folder, const char *name, const buffer *text,
                       rt_error *error);
/* It takes `object`, for which NULL means that memory ran out. 17 digits keep every double. */
rt_status folder_write_json(const training_folder *folder, const char *name, json_t *object,
                            size_t digits, rt_error *error);

/* Writes config.json, and takes `config` likewise. Weights that are saved later carry a copy, so
 * that their file loads wherever it is taken. */
rt_status folder_write_config(training_folder *folder, json_t *config, rt_error *error);

/* Writes the weights' file. With `state`, it writes STATE_FILE, which has that and the
 * optimiser's moments too. */
rt_status folder_save(const training_folder *folder, const kit_weights *trained,
                      const json_t *state, rt_error *error);

/* Writes the weights to another file, with `prefix` before each name. */
rt_status folder_export(const training_folder *folder, const char *name, const char *prefix,
                        const kit_weights *trained, rt_error *error);

/* The `state` of STATE_FILE */
rt_status folder_read_state(const training_folder *folder, json_t **state, rt_error *error);

#endif
