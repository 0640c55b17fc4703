/* A benchmark's input: the task's standard one, and the hashes of whatever it read. */
#include "bench/bench.h"
#include "json_text.h"
#include "sha.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static rt_setting users_setting(const bench_inputs *inputs, const rt_option *option) {
    return rt_config_get(inputs->model->runtime->config, inputs->task->name, option);
}

static bool is_given(const rt_benchmark_input *sink, const char *key) {
    const bench_inputs *inputs = (const bench_inputs *)sink;
    const rt_option *option = rt_option_find(inputs->task->options, key, NULL);
    return option != NULL && users_setting(inputs, option).given;
}

/* A file in memory leaves nothing behind if the process is killed. */
static rt_status give(const rt_benchmark_input *sink, const char *key, bool as_file,
                      const char *text, rt_error *error) {
    bench_inputs *inputs = (bench_inputs *)sink;
    char path[32];
    if (is_given(sink, key)) {
        return RT_OK;
    }
    if (as_file) {
        int *file = LIST_PUSH(&inputs->files);
        if (file == NULL) {
            return RT_FAIL_MEMORY(error);
        }
        *file = memfd_create(key, MFD_CLOEXEC);
        if (*file < 0 || dprintf(*file, "%s", text) < 0) {
            return RT_FAIL(error, RT_ERROR_IO, "cannot make the standard input: %s",
                           strerror(errno));
        }
        snprintf(path, sizeof path, "/proc/self/fd/%d", *file);
    }
    return rt_config_set(inputs->standard, inputs->task->name, key, as_file ? path : text,
                         "the standard input", error);
}

rt_status inputs_make(const rt_model *model, bench_inputs *inputs, rt_error *error) {
    const rt_task *task = rt_model_task(model, model->task);
    *inputs = (bench_inputs){{sizeof inputs->sink, is_given, give}, model, task, .standard = NULL};
    RT_TRY(rt_config_create(&inputs->standard, error));
    rt_status status = RT_OK;
    if (task->size > offsetof(rt_task, benchmark_input) && task->benchmark_input != NULL) {
        IN_C_LOCALE(status = task->benchmark_input(model->network, &inputs->sink, error));
    }
    return status;
}

void inputs_free(bench_inputs *inputs) {
    for (size_t i = 0; i < inputs->files.count; i++) {
        if (inputs->files.items[i] >= 0) {
            close(inputs->files.items[i]);
        }
    }
    free(inputs->files.items);
    rt_config_destroy(inputs->standard);
}

static bool may_be_input(const rt_option *option, rt_setting setting) {
    return setting.given && option->type == RT_OPTION_TEXT && setting.word < 0 &&
           !option_is_output(option);
}

static bool is_pipe(const char *path) {
    struct stat facts;
    return strcmp(path, "-") == 0 ||
           (stat(path, &facts) == 0 && !S_ISREG(facts.st_mode) && !S_ISDIR(facts.st_mode));
}

rt_status inputs_check_repeatable(const bench_inputs *inputs, rt_error *error) {
    for (const rt_option *const *at = inputs->task->options; at != NULL && *at != NULL; at++) {
        const rt_setting setting = users_setting(inputs, *at);
        if (may_be_input(*at, setting) && is_pipe(setting.text)) {
            return RT_FAIL(error, RT_ERROR_INPUT,
                           "%s: a pipe can be read only once; give a file, or --runs 1 "
                           "--warmup-runs 0",
                           setting.origin);
        }
    }
    return RT_OK;
}

/* Anything but a regular file is skipped. */
static bool add_file(sha *sum, int folder, const char *name) {
    struct stat facts;
    if (fstatat(folder, name, &facts, 0) != 0 || !S_ISREG(facts.st_mode)) {
        return true;
    }
    const int file = openat(folder, name, O_RDONLY | O_CLOEXEC);
    if (file < 0) {
        return false;
    }
    sha_add_file(sum, file);
    close(file);
    return true;
}

static int by_name(const struct dirent **a, const struct dirent **b) {
    return strcmp((*a)->d_name, (*b)->d_name);
}

/* A folder is its files, one after the other in the order of their names. */
static bool add_path(sha *sum, const char *path) {
    const int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0) {
        return errno == ENOTDIR && add_file(sum, AT_FDCWD, path);
    }
    struct dirent **names = NULL;
    const int count = scandir(path, &names, NULL, by_name);
    bool is_fine = count >= 0;
    for (int i = 0; i < count; i++) {
        is_fine =
            is_fine && (names[i]->d_name[0] == '.' || add_file(sum, folder, names[i]->d_name));
        free(names[i]);
    }
    free(names);
    close(folder);
    return is_fine;
}

rt_status inputs_hash(const char *path, json_t *entry, rt_error *error) {
    sha sum = sha256_start();
    if (!add_path(&sum, path)) {
        sum.failure = errno;
    }
    char text[RT_DIGEST_TEXT];
    if (!sha_finish(&sum, NULL, text)) {
        return RT_FAIL(error, rt_status_of(errno), "%s: cannot hash: %s", path, strerror(errno));
    }
    return json_object_set_new(entry, "sha256", json_string(text)) == 0 &&
                   json_object_set_new(entry, "size_bytes", json_integer(sum.bytes)) == 0
               ? RT_OK
               : RT_FAIL_MEMORY(error);
}

rt_status inputs_describe(const bench_inputs *inputs, bool hashes, json_t *options, json_t *files,
                          rt_error *error) {
    for (const rt_option *const *at = inputs->task->options; at != NULL && *at != NULL; at++) {
        const rt_setting typed = users_setting(inputs, *at);
        const rt_setting used =
            typed.given ? typed : rt_config_get(inputs->standard, inputs->task->name, *at);
        const bool is_file =
            may_be_input(*at, used) && (is_pipe(used.text) || access(used.text, F_OK) == 0);
        if (!used.given) {
            continue;
        }
        json_t *entry = !is_file ? json_text(used.text)
                                 : json_pack("{s:o, s:n, s:n}", "path",
                                             typed.given ? json_text(typed.text) : json_null(),
                                             "sha256", "size_bytes");
        if (json_object_set_new(is_file ? files : options, (*at)->key, entry) != 0) {
            return RT_FAIL_MEMORY(error);
        }
        RT_TRY(is_file && hashes && !is_pipe(used.text) ? inputs_hash(used.text, entry, error)
                                                        : RT_OK);
    }
    return RT_OK;
}
