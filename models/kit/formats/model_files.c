#include "formats/model_files.h"

#include "formats/json_file.h"
#include "formats/word_list.h"

#include <sys/stat.h>

rt_status model_refuse_unused(const rt_checkpoint *checkpoint, const char *harmless,
                              rt_error *error, const char *format, ...) {
    const char *name = rt_checkpoint_unused(checkpoint, 0);
    for (size_t i = 1; name != NULL && word_list_matches(harmless, name); i++) {
        name = rt_checkpoint_unused(checkpoint, i);
    }
    if (name == NULL) {
        return RT_OK;
    }
    char model[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(model, sizeof model, format, arguments);
    va_end(arguments);
    return RT_FAIL(error, RT_ERROR_INPUT, "%s: tensor '%.200s' has no place in %s",
                   rt_checkpoint_path(checkpoint), name, model);
}

rt_status model_check_copy(rt_checkpoint *checkpoint, const char *original, const char *copy,
                           rt_error *error) {
    bool are_same = true;
    if (rt_checkpoint_shape(checkpoint, original) != NULL &&
        rt_checkpoint_shape(checkpoint, copy) != NULL) {
        RT_TRY(rt_checkpoint_compare(checkpoint, original, copy, &are_same, error));
    }
    return are_same
               ? RT_OK
               : RT_FAIL(error, RT_ERROR_INPUT,
                         "%s: tensor '%.200s' differs from '%.200s', though in this model they are "
                         "one",
                         rt_checkpoint_path(checkpoint), copy, original);
}

rt_status model_note_own_head(rt_checkpoint *checkpoint, const char *embedding, const char *head,
                              rt_error *error) {
    bool are_same = true;
    if (rt_checkpoint_shape(checkpoint, head) != NULL) {
        RT_TRY(rt_checkpoint_compare(checkpoint, embedding, head, &are_same, error));
    }
    if (!are_same) {
        rt_checkpoint_note_correction(checkpoint, "ignored its own output matrix");
    }
    return RT_OK;
}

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
