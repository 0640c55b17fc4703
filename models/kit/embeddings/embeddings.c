#include "driver/driver.h"
#include "driver/endings.h"
#include "embeddings/assembly.h"
#include "formats/names.h"

#include <inttypes.h>
#include <limits.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

const rt_option embeddings_include = RT_OPTION(
    "include", .type = RT_OPTION_LIST, .placeholder = "KIND[,KIND...]", .fallback = "mean",
    .words = "mean|per_tok|bos|contacts", .help = "any of mean, per_tok, bos and contacts");
const rt_option embeddings_format =
    RT_OPTION("format", .type = RT_OPTION_WORD, .fallback = "auto", .words = "auto|tsv|h5|npy|pt",
              .help = "auto goes by the output's name; pt is a folder with a file for each record");

rt_status embeddings_read_layers(rt_setting list, int64_t last, int32_t *layers, int32_t *count,
                                 rt_error *error) {
    memset(layers, 0, (size_t)(last + 1) * sizeof *layers);
    for (int64_t layer; rt_list_next(&list.text, &layer);) {
        if (layer > last || layer < -last - 1) {
            return RT_FAIL(error, RT_ERROR_INPUT,
                           "%s: there is no layer %" PRId64 "; this model has 0 to %" PRId64,
                           list.origin, layer, last);
        }
        layers[layer < 0 ? layer + last + 1 : layer] = 1;
    }
    *count = 0;
    for (int32_t layer = 0; layer <= last; layer++) {
        if (layers[layer] != 0) {
            layers[(*count)++] = layer;
        }
    }
    return RT_OK;
}

size_t embedding_offset(const embeddings *all, embedding_kind kind, int64_t length) {
    const int64_t row = all->layer_count * all->width;
    const int64_t counts[KIND_COUNT] = {row, row * length, row, length * length};
    int64_t offset = 0;
    for (embedding_kind before = 0; before < kind; before++) {
        offset += has_kind(all, before) ? counts[before] : 0;
    }
    return (size_t)offset;
}

/* FORMAT_AUTO if the name does not say. */
static embedding_format format_of(const char *path, const struct stat *existing) {
    if (path == NULL || endings_promise(path, "tsv") || spool_has_suffix(path, ".txt")) {
        return FORMAT_TSV;
    }
    const char *slash = strrchr(path, '/');
    const char *suffix = strrchr(slash != NULL ? slash : path, '.');
    if (existing != NULL ? S_ISDIR(existing->st_mode) : suffix == NULL) {
        return FORMAT_TORCH;
    }
    if (suffix == NULL) {
        return FORMAT_TSV;
    }
    return strcasecmp(suffix, ".h5") == 0 || strcasecmp(suffix, ".hdf5") == 0 ? FORMAT_HDF5
           : strcasecmp(suffix, ".npy") == 0                                  ? FORMAT_NUMPY
                                                                              : FORMAT_AUTO;
}

static rt_status check_place(embedding_format format, const char *path, const struct stat *existing,
                             rt_error *error) {
    if (format != FORMAT_TSV && path == NULL) {
        return RT_FAIL(error, RT_ERROR_INPUT, "only TSV can go to standard output; give -o");
    }
    if (format != FORMAT_TSV && existing != NULL &&
        !(format == FORMAT_TORCH ? S_ISDIR(existing->st_mode) : S_ISREG(existing->st_mode))) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: this format needs a %s", path,
                       format == FORMAT_TORCH ? "folder" : "regular file");
    }
    return RT_OK;
}

/* Jobs with different inputs may share a folder, so each has a spool of its own. It goes by the
 * input's name, which a resumed job has again. */
static rt_status prepare_folder(embeddings *all, const char *path, const char *input,
                                rt_error *error) {
    struct stat facts;
    char whole[PATH_MAX] = "";
    const bool is_named =
        input == NULL || (strcmp(input, "-") != 0 && stat(input, &facts) == 0 &&
                          S_ISREG(facts.st_mode) && realpath(input, whole) != NULL);
    const uint64_t process[] = {(uint64_t)getpid(), (uint64_t)(rt_clock_seconds() * 1e9)};
    snprintf(all->tag, sizeof all->tag, "-%016" PRIx64,
             is_named ? hash_of(whole, strlen(whole)) : hash_of(process, sizeof process));
    return path_make_parents(path, error);
}

rt_status embeddings_settle(embeddings *all, const rt_job *job, const char *input,
                            rt_error *error) {
    all->observer = job->observer;
    all->format = FORMAT_HDF5;
    if (job->benchmark || job->dry_run != NULL) {
        return RT_OK;
    }
    const char *path = rt_config_get(job->config, "embed", &driver_output).text;
    path = path != NULL && strcmp(path, "-") == 0 ? NULL : path;
    struct stat facts;
    const struct stat *existing = path != NULL && stat(path, &facts) == 0 ? &facts : NULL;
    all->format = (embedding_format)rt_config_get(job->config, "embed", &embeddings_format).word;
    all->format = all->format != FORMAT_AUTO ? all->format : format_of(path, existing);
    if (all->format == FORMAT_AUTO) {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "%s: end the name in .h5, .npy, .tsv or /, or give --format", path);
    }
    const bool is_one_array = (all->kinds & (all->kinds - 1)) == 0 && !has_kind(all, KIND_CONTACTS);
    if (!is_one_array && (all->format == FORMAT_TSV || all->format == FORMAT_NUMPY)) {
        return RT_FAIL(
            error, RT_ERROR_INPUT,
            "%s holds just one of mean, per_tok and bos; write to a .h5 file or a folder",
            all->format == FORMAT_TSV ? "TSV" : "a .npy file");
    }
    RT_TRY(check_place(all->format, path, existing, error));
    return all->format == FORMAT_TORCH && path != NULL ? prepare_folder(all, path, input, error)
                                                       : RT_OK;
}

/* The layers stand side by side. */
static void add_text(const embeddings *all, const embedding *next, buffer *text) {
    const bool by_token = has_kind(all, KIND_PER_TOKEN);
    const int64_t rows = by_token ? next->length : 1;
    for (int64_t row = 0; row < rows; row++) {
        buffer_add_cell(text, next->id);
        if (by_token) {
            buffer_print(text, "\t%" PRId64, row + 1);
        }
        for (int64_t layer = 0; layer < all->layer_count; layer++) {
            for (int64_t i = 0; i < all->width; i++) {
                buffer_print(text, "\t%.9g",
                             (double)next->values[(layer * rows + row) * all->width + i]);
            }
        }
        buffer_add(text, "\n", 1);
    }
}

void embeddings_add(const embeddings *all, const embedding *next, buffer *text) {
    (all->format == FORMAT_TSV ? add_text : replay_add)(all, next, text);
}

static rt_status assemble(void *context, FILE *written, const char *path, rt_error *error) {
    const embeddings *all = context;
    replay from = {.all = all, .written = written, .path = path};
    const rt_status status = all->format == FORMAT_HDF5    ? write_hdf5(&from, error)
                             : all->format == FORMAT_NUMPY ? write_numpy(&from, error)
                                                           : write_torch_folder(&from, error);
    buffer_free(&from.record);
    return status;
}

driver_file embeddings_file(embeddings *all) {
    static const char *const names[] = {
        [FORMAT_TSV] = "tsv", [FORMAT_HDF5] = "h5", [FORMAT_NUMPY] = "npy", [FORMAT_TORCH] = "pt"};
    static const char *const endings[] = {".pt", NULL};
    return (driver_file){.format = names[all->format],
                         .endings = endings,
                         .assembly = {all->format != FORMAT_TSV ? assemble : NULL, all, all->tag}};
}

rt_status embeddings_merge(const rt_merge_request *request, bool *is_own, rt_error *error) {
    return merge_with((const merge_format[]){EMBEDDINGS_FORMATS, {.name = NULL}}, request, is_own,
                      error);
}
