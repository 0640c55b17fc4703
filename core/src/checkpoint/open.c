/* Finds and opens the files of a checkpoint. */
#include "checkpoint/checkpoint.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

rt_status checkpoint_map(rt_checkpoint *checkpoint, const char *path, mapped_file *file,
                         rt_error *error) {
    mapped_file *kept = LIST_PUSH(&checkpoint->files);
    if (kept == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    /* Without O_NONBLOCK, a named pipe would hang here. */
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: cannot open: %s", path, strerror(errno));
    }
    rt_status status = RT_OK;
    struct stat facts;
    if (fstat(descriptor, &facts) != 0 || !S_ISREG(facts.st_mode)) {
        status = RT_FAIL(error, RT_ERROR_INPUT, "%s: not a regular file", path);
    } else if (facts.st_size == 0) {
        status = RT_FAIL(error, RT_ERROR_INPUT, "%s: the file is empty", path);
    } else {
        void *data = mmap(NULL, (size_t)facts.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
        if (data == MAP_FAILED) {
            status = errno == ENOMEM ? RT_ERROR_MEMORY : RT_ERROR_IO;
            rt_error_set(error, status, "%s: cannot map: %s", path, strerror(errno));
        } else {
            *kept = (mapped_file){data, (size_t)facts.st_size};
        }
    }
    close(descriptor);
    *file = *kept;
    return status;
}

rt_status checkpoint_parse_json(const unsigned char *text, size_t bytes, const char *path,
                                const char *what, json_t **object, rt_error *error) {
    if (bytes > MOST_JSON_BYTES) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: %s is over the limit of 100 MB", path, what);
    }
    json_error_t fault;
    *object = json_loadb((const char *)text, bytes, JSON_REJECT_DUPLICATES, &fault);
    if (*object == NULL) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: %s is not valid JSON: %s (line %d)", path, what,
                       fault.text, fault.line);
    }
    if (!json_is_object(*object)) {
        json_decref(*object);
        *object = NULL;
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: %s is not a JSON object", path, what);
    }
    return RT_OK;
}

static rt_status read_json_file(rt_checkpoint *checkpoint, const char *path, json_t **object,
                                rt_error *error) {
    mapped_file file;
    RT_TRY(checkpoint_map(checkpoint, path, &file, error));
    const size_t mark = file.bytes >= 3 && memcmp(file.data, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
    return checkpoint_parse_json(file.data + mark, file.bytes - mark, path, "the file", object,
                                 error);
}

/* `seen` holds the shards that have been read. */
static rt_status read_shard(rt_checkpoint *checkpoint, const char *index_path, const char *shard,
                            json_t *seen, rt_error *error) {
    if (shard == NULL || strchr(shard, '/') != NULL) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: each shard must be a file name with no folder",
                       index_path);
    }
    if (json_object_get(seen, shard) != NULL) {
        return RT_OK;
    }
    char *path = path_beside(index_path, shard);
    const rt_status status = path == NULL || json_object_set_new(seen, shard, json_true()) != 0
                                 ? RT_FAIL_MEMORY(error)
                                 : safetensors_read(checkpoint, path, error);
    free(path);
    return status;
}

static rt_status read_shards(rt_checkpoint *checkpoint, const char *index_path, rt_error *error) {
    json_t *index;
    RT_TRY(read_json_file(checkpoint, index_path, &index, error));
    json_t *seen = json_object();
    json_t *map = json_object_get(index, "weight_map");
    rt_status status = RT_OK;
    if (!json_is_object(map)) {
        status =
            RT_FAIL(error, RT_ERROR_INPUT,
                    "%s: not a shard index, as it has no 'weight_map'; name the model's folder",
                    index_path);
    }
    for (void *at = json_object_iter(map); at != NULL && status == RT_OK;
         at = json_object_iter_next(map, at)) {
        const char *shard = json_string_value(json_object_iter_value(at));
        status = read_shard(checkpoint, index_path, shard, seen, error);
    }
    json_decref(seen);
    json_decref(index);
    return status;
}

static bool exists(const char *path) {
    struct stat facts;
    return lstat(path, &facts) == 0;
}

static rt_status read_weights_and_config(rt_checkpoint *checkpoint, const char *path,
                                         rt_error *error) {
    const char *suffix = strrchr(path, '.');
    const bool is_index = suffix != NULL && strcmp(suffix, ".json") == 0;
    RT_TRY(is_index ? read_shards(checkpoint, path, error)
                    : safetensors_read(checkpoint, path, error));
    checkpoint->config_path = path_beside(path, "config.json");
    if (checkpoint->config_path == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    if (!exists(checkpoint->config_path)) {
        return RT_OK;
    }
    return read_json_file(checkpoint, checkpoint->config_path, &checkpoint->config, error);
}

static rt_status read_folder(rt_checkpoint *checkpoint, rt_error *error) {
    static const char *const names[] = {"model.safetensors", "model.safetensors.index.json"};
    const char *folder = checkpoint->path;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        char *path =
            text_format("%s%s%s", folder, folder[strlen(folder) - 1] == '/' ? "" : "/", names[i]);
        if (path == NULL) {
            return RT_FAIL_MEMORY(error);
        }
        const bool found = exists(path);
        const rt_status status = found ? read_weights_and_config(checkpoint, path, error) : RT_OK;
        free(path);
        if (found) {
            return status;
        }
    }
    return RT_FAIL(error, RT_ERROR_INPUT, "%s: the folder has neither %s nor %s", folder, names[0],
                   names[1]);
}

static int by_name(const void *a, const void *b) {
    return strcmp(((const checkpoint_entry *)a)->name, ((const checkpoint_entry *)b)->name);
}

static rt_status tidy_names(rt_checkpoint *checkpoint, rt_error *error) {
    static const char compiled[] = "_orig_mod.";
    checkpoint_entry *entries = checkpoint->entries.items;
    const size_t count = checkpoint->entries.count;
    if (count == 0) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: there are no tensors in it", checkpoint->path);
    }
    for (size_t i = 0; i < count; i++) {
        char *to = entries[i].name;
        for (const char *from = to; *from != '\0';) {
            if (strncmp(from, compiled, strlen(compiled)) == 0) {
                from += strlen(compiled);
            } else {
                *to++ = *from++;
            }
        }
        *to = '\0';
    }
    qsort(entries, count, sizeof *entries, by_name);
    for (size_t i = 1; i < count; i++) {
        if (by_name(&entries[i - 1], &entries[i]) == 0) {
            return RT_FAIL(error, RT_ERROR_INPUT, "%s: tensor '%.200s' is there twice",
                           checkpoint->path, entries[i].name);
        }
    }
    return RT_OK;
}

static rt_status read_checkpoint(rt_checkpoint *checkpoint, rt_error *error) {
    const char *path = checkpoint->path;
    if (rt_checkpoint_random_name(checkpoint) != NULL) {
        return RT_OK;
    }
    struct stat facts;
    if (stat(path, &facts) != 0) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: cannot open the model: %s", path,
                       strerror(errno));
    }
    RT_TRY(S_ISDIR(facts.st_mode) ? read_folder(checkpoint, error)
                                  : read_weights_and_config(checkpoint, path, error));
    return tidy_names(checkpoint, error);
}

rt_status rt_checkpoint_open(const char *path, rt_checkpoint **checkpoint, rt_error *error) {
    rt_checkpoint *made = calloc(1, sizeof *made);
    const rt_status status = made == NULL || (made->path = strdup(path)) == NULL
                                 ? RT_FAIL_MEMORY(error)
                                 : read_checkpoint(made, error);
    if (status != RT_OK) {
        rt_checkpoint_close(made);
        return status;
    }
    *checkpoint = made;
    return RT_OK;
}

void rt_checkpoint_close(rt_checkpoint *checkpoint) {
    if (checkpoint == NULL) {
        return;
    }
    for (size_t i = 0; i < checkpoint->entries.count; i++) {
        free(checkpoint->entries.items[i].name);
    }
    for (size_t i = 0; i < checkpoint->files.count; i++) {
        const mapped_file file = checkpoint->files.items[i];
        if (file.data != NULL) {
            munmap((void *)file.data, file.bytes);
        }
    }
    json_decref(checkpoint->config);
    free(checkpoint->entries.items);
    free(checkpoint->files.items);
    free(checkpoint->config_path);
    free(checkpoint->path);
    free(checkpoint);
}
