#include "formats/model_files.h"

#include "formats/json_file.h"

#include <sys/stat.h>

rt_status model_find_file(const rt_checkpoint *checkpoint, const char *name, char path[PATH_MAX],
                          rt_error *error) {
    const char *model = rt_checkpoint_path(checkpoint);
    const char *slash = strrchr(model, '/');
    struct stat facts;
    const bool is_folder = stat(model, &facts) == 0 && S_ISDIR(facts.st_mode);
    const int lead = is_folder ? (int)strlen(model) : slash != NULL ? (int)(slash + 1 - model) : 0;
    if (snprintf(path, PATH_MAX, "%.*s%s%s", lead, model, is_folder ? "/" : "", name) >= PATH_MAX) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%.600s: the path is too long", model);
    }
    if (rt_checkpoint_random_name(checkpoint) != NULL || lstat(path, &facts) != 0) {
        path[0] = '\0';
        return RT_OK;
    }
    return stat(path, &facts) == 0 && S_ISREG(facts.st_mode)
               ? RT_OK
               : RT_FAIL(error, RT_ERROR_INPUT, "%.1000s: not a regular file", path);
}

rt_status model_read_json(const rt_checkpoint *checkpoint, const char *name, json_t **contents,
                          rt_error *error) {
    char path[PATH_MAX];
    *contents = NULL;
    RT_TRY(model_find_file(checkpoint, name, path, error));
    return path[0] != '\0' ? json_file_read(path, contents, error) : RT_OK;
}
