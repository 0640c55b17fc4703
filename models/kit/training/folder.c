#include "training/folder.h"

#include "driver/spool.h"
#include "json_text.h"
#include "training/parameters.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

/* It marks the folder as a run's, before there is any state. */
#define LOCK_FILE ".rt-train"

const char *folder_path(const training_folder *folder, const char *name, char path[PATH_MAX]) {
    snprintf(path, PATH_MAX, "%s/%s", folder->path, name);
    return path;
}

static bool has(const training_folder *folder, const char *name) {
    char path[PATH_MAX];
    return access(folder_path(folder, name, path), F_OK) == 0;
}

static rt_status check_empty(const char *path, rt_error *error) {
    DIR *listing = opendir(path);
    const int reason = errno;
    if (listing == NULL && rt_status_of(reason) != RT_ERROR_INPUT) {
        return RT_FAIL(error, rt_status_of(reason), "%s: cannot list the folder: %s", path,
                       strerror(reason));
    }
    int32_t count = 0;
    while (listing != NULL && count <= 2 && readdir(listing) != NULL) {
        count++;
    }
    return listing != NULL && closedir(listing) == 0 && count <= 2
               ? RT_OK
               : RT_FAIL(error, RT_ERROR_INPUT,
                         "%s: it is no empty folder, and holds no run to resume; give another",
                         path);
}

rt_status folder_open(training_folder *folder, bool resumes, rt_error *error) {
    char path[PATH_MAX];
    folder->lock = -1;
    const bool is_too_long = strlen(folder->path) > PATH_MAX - 64;
    folder->is_new = !is_too_long && mkdir(folder->path, 0777) == 0;
    if (is_too_long || (!folder->is_new && errno != EEXIST)) {
        const int reason = is_too_long ? ENAMETOOLONG : errno;
        return RT_FAIL(error, rt_status_of(reason), "%.600s: cannot make the folder: %s",
                       folder->path, strerror(reason));
    }
    if (!has(folder, LOCK_FILE) && !has(folder, STATE_FILE)) {
        RT_TRY(check_empty(folder->path, error));
    }
    folder->lock = open(folder_path(folder, LOCK_FILE, path), O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    if (folder->lock < 0) {
        return RT_FAIL(error, RT_ERROR_IO, "%s: cannot write in it: %s", folder->path,
                       strerror(errno));
    }
    /* Some cluster file systems have no locks, and fail in another way. */
    if (flock(folder->lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        return RT_FAIL(error, RT_ERROR_IO, "%s: another run is training in it", folder->path);
    }
    folder->has_state = has(folder, STATE_FILE);
    if (folder->has_state ? !resumes
                          : has(folder, MODEL_FILE) || has(folder, folder_weights_file(folder))) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: %s, or another folder", folder->path,
                       folder->has_state ? "it holds a run; give --resume"
                                         : "its model has no " STATE_FILE
                                           " to resume; give it as --model");
    }
    return RT_OK;
}

void folder_unmark(const training_folder *folder) {
    char path[PATH_MAX];
    unlink(folder_path(folder, LOCK_FILE, path));
    if (folder->is_new) {
        rmdir(folder->path);
    }
}

void folder_close(training_folder *folder) {
    free(folder->config);
    if (folder->lock >= 0) {
        close(folder->lock);
    }
}

static rt_status start_file(const training_folder *folder, const char *path, const buffer *text,
                            spool **file, rt_error *error) {
    if (text->failed) {
        return RT_FAIL_MEMORY(error);
    }
    RT_TRY(spool_open(path, folder->observer, (spool_assembly){0}, file, error));
    return spool_write(*file, text->data, text->size, error);
}

static rt_status end_file(spool *file, rt_status status, rt_error *error) {
    status = status == RT_OK ? spool_finish(file, error) : status;
    spool_close(file);
    return status;
}

rt_status folder_write(const training_folder *folder, const char *name, const buffer *text,
                       rt_error *error) {
    spool *file = NULL;
    char path[PATH_MAX];
    const rt_status status =
        start_file(folder, folder_path(folder, name, path), text, &file, error);
    return end_file(file, status, error);
}

static void add_json(buffer *text, json_t *object, size_t flags) {
    char *dumped = object != NULL ? json_dumps(object, flags) : NULL;
    text->failed = text->failed || dumped == NULL;
    buffer_print(text, "%s", dumped != NULL ? dumped : "");
    free(dumped);
    json_decref(object);
}

rt_status folder_write_json(const training_folder *folder, const char *name, json_t *object,
                            size_t digits, rt_error *error) {
    buffer text = {0};
    add_json(&text, object, JSON_INDENT(2) | JSON_REAL_PRECISION(digits));
    buffer_add(&text, "\n", 1);
    const rt_status status = folder_write(folder, name, &text, error);
    buffer_free(&text);
    return status;
}

rt_status folder_write_config(training_folder *folder, json_t *config, rt_error *error) {
    enum { DIGITS = 15 };
    folder->config = json_dumps(config, JSON_COMPACT | JSON_REAL_PRECISION(DIGITS));
    RT_TRY(folder_write_json(folder, "config.json", config, DIGITS, error));
    return folder->config != NULL ? RT_OK : RT_FAIL_MEMORY(error);
}

/* Safetensors */

typedef struct saving {
    json_t *header;
    uint64_t offset;
    spool *file;
    const char *prefix;
} saving;

static rt_status list_tensor(void *context, const saved_tensor *tensor, rt_error *error) {
    saving *state = context;
    json_t *shape = json_array();
    bool failed = false;
    for (int32_t axis = 0; axis < tensor->of->shape.rank; axis++) {
        failed = json_array_append_new(shape, json_integer(tensor->of->shape.extent[axis])) != 0 ||
                 failed;
    }
    json_t *entry =
        json_pack("{ss so s[II]}", "dtype", "F32", "shape", shape, "data_offsets",
                  (json_int_t)state->offset, (json_int_t)state->offset + (json_int_t)tensor->bytes);
    state->offset += tensor->bytes;
    char name[2 * WEIGHT_NAME_SIZE];
    snprintf(name, sizeof name, "%s%s", state->prefix, tensor->name);
    return json_object_set_new(state->header, name, entry) != 0 || failed ? RT_FAIL_MEMORY(error)
                                                                          : RT_OK;
}

static rt_status write_tensor(void *context, const saved_tensor *tensor, rt_error *error) {
    enum { CHUNK = 1 << 22 };
    const saving *state = context;
    char *chunk = malloc(CHUNK);
    rt_status status = chunk == NULL ? RT_FAIL_MEMORY(error) : RT_OK;
    for (size_t done = 0; status == RT_OK && done < tensor->bytes; done += CHUNK) {
        const size_t size = tensor->bytes - done < CHUNK ? tensor->bytes - done : CHUNK;
        status =
            rt_store_read(tensor->store, tensor->stored, tensor->offset + done, chunk, size, error);
        status = status == RT_OK ? spool_write(state->file, chunk, size, error) : status;
    }
    free(chunk);
    return status;
}

static rt_status make_header(const kit_weights *trained, const char *prefix, const char *config,
                             const json_t *state, buffer *text, rt_error *error) {
    char version[16];
    snprintf(version, sizeof version, "%d", TRAINING_FORMAT_VERSION);
    char *dumped = state != NULL ? json_dumps(state, JSON_COMPACT) : NULL;
    json_t *metadata = json_pack("{ss ss}", "format", "pt", "format_version", version);
    text->failed =
        (state != NULL && json_object_set_new(metadata, "state", json_string(dumped)) != 0) ||
        (config != NULL &&
         json_object_set_new(metadata, RT_CONFIG_METADATA, json_string(config)) != 0);
    saving listed = {.header = json_pack("{so}", "__metadata__", metadata), .prefix = prefix};
    free(dumped);
    const rt_status status = parameters_each(trained, state != NULL, list_tensor, &listed, error);
    buffer_repeat(text, 0, sizeof(uint64_t));
    add_json(text, listed.header, JSON_COMPACT);
    buffer_repeat(text, ' ', (8 - text->size % 8) % 8);
    if (status != RT_OK || text->failed) {
        return RT_FAIL_MEMORY(error);
    }
    const uint64_t size = text->size - sizeof size;
    memcpy(text->data, &size, sizeof size);
    return RT_OK;
}

static rt_status save_as(const training_folder *folder, const char *name, const char *prefix,
                         const kit_weights *trained, const json_t *state, rt_error *error) {
    buffer header = {0};
    saving written = {0};
    char path[PATH_MAX];
    folder_path(folder, name, path);
    rt_status status = make_header(trained, prefix, folder->config, state, &header, error);
    if (status == RT_OK) {
        status = start_file(folder, path, &header, &written.file, error);
    }
    if (status == RT_OK) {
        status = parameters_each(trained, state != NULL, write_tensor, &written, error);
    }
    buffer_free(&header);
    return end_file(written.file, status, error);
}

rt_status folder_save(const training_folder *folder, const kit_weights *trained,
                      const json_t *state, rt_error *error) {
    return save_as(folder, state != NULL ? STATE_FILE : folder_weights_file(folder), "", trained,
                   state, error);
}

rt_status folder_export(const training_folder *folder, const char *name, const char *prefix,
                        const kit_weights *trained, rt_error *error) {
    return save_as(folder, name, prefix, trained, NULL, error);
}

rt_status folder_read_state(const training_folder *folder, json_t **state, rt_error *error) {
    char path[PATH_MAX];
    rt_checkpoint *file;
    RT_TRY(rt_checkpoint_open(folder_path(folder, STATE_FILE, path), &file, error));
    const char *version = rt_checkpoint_text(file, "__metadata__.format_version");
    const char *text = rt_checkpoint_text(file, "__metadata__.state");
    const bool is_newer = version != NULL && strtol(version, NULL, 10) > TRAINING_FORMAT_VERSION;
    *state = NULL;
    const rt_status status = version != NULL && text != NULL && !is_newer
                                 ? json_text_parse(text, strlen(text), 0, state, NULL)
                                 : RT_ERROR_INPUT;
    rt_checkpoint_close(file);
    if (status == RT_ERROR_MEMORY) {
        return RT_FAIL_MEMORY(error);
    }
    return *state != NULL ? RT_OK
                          : RT_FAIL(error, RT_ERROR_INPUT, "%s: %s", path,
                                    is_newer ? "it is from a later version of rt"
                                             : "it holds no state of rt train");
}
