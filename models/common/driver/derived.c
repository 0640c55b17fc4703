#include "driver/derived.h"

#include "driver/named_files.h"
#include "driver/paths.h"
#include "formats/digest.h"
#include "formats/names.h"
#include "rt/guard.h"

#include <fcntl.h>
#include <unistd.h>

enum { NOT_WRITTEN = -1, ANY_CONTENTS = -2, FROM_OTHER_INPUT = -3 };

static rt_status has_same_contents(const char *first, const char *second, bool *has,
                                   rt_error *error) {
    digest sums[2];
    RT_TRY(digest_of_file(first, &sums[0], error));
    RT_TRY(digest_of_file(second, &sums[1], error));
    *has = memcmp(&sums[0], &sums[1], sizeof *sums) == 0;
    return RT_OK;
}

/* `written` is the CRC-32 with which rt wrote it. One of rt's that a crash left as zeros is no
 * loss.
 */
static rt_status check_file(const char *path, int64_t written, const char *replacement,
                            rt_error *error) {
    struct stat facts;
    if (stat(path, &facts) != 0) {
        return RT_OK;
    }
    RT_TRY(rt_guard_output(path, error));
    const bool is_regular = S_ISREG(facts.st_mode);
    bool is_free = is_regular && written == ANY_CONTENTS;
    if (is_regular && written >= 0) {
        uint32_t found;
        RT_TRY(path_checksum(path, &found, error));
        is_free = found == written || path_is_blank(path);
    }
    if (is_regular && !is_free && replacement != NULL) {
        RT_TRY(has_same_contents(path, replacement, &is_free, error));
    }
    if (!is_free) {
        return RT_FAIL(
            error, RT_ERROR_INPUT,
            "%s: it would be replaced, but %s; move it away, or give -o another name", path,
            written >= 0                  ? "it has changed since rt wrote it"
            : written == FROM_OTHER_INPUT ? "rt wrote it when the input had other contents"
                                          : "this job did not write it");
    }
    return access(path, W_OK) == 0 ? RT_OK : fail_path(path, "replace", error);
}

/* A damaged provenance file vouches for nothing. Free found->of whatever happens. */
static rt_status read_provenance(const char *path, receipt *found, bool *exists, rt_error *error) {
    const rt_status status = receipt_read(path, found, exists, error);
    *exists = status == RT_OK && *exists;
    return status == RT_ERROR_INPUT ? RT_OK : status;
}

rt_status derived_check_mate(const char *path, const char *part, const char *replacement,
                             rt_error *error) {
    receipt found;
    bool exists = false;
    const rt_status status = read_provenance(path, &found, &exists, error);
    account_free(&found.of);
    RT_TRY(status);
    const bool is_mate = exists && strcmp(found.file.part, part) == 0;
    return check_file(path, is_mate ? (int64_t)found.file.checksum : NOT_WRITTEN, replacement,
                      error);
}

rt_status derived_check_ids(const char *array, const char *replacement, rt_error *error) {
    receipt found;
    bool exists = false;
    rt_status status = read_provenance(array, &found, &exists, error);
    account_free(&found.of);
    RT_TRY(status);
    const int64_t written = !exists || !file_has_ids(&found.file) ? NOT_WRITTEN
                            : found.file.has_ids_checksum         ? (int64_t)found.file.ids_checksum
                                                                  : ANY_CONTENTS;
    char *ids = path_of_ids(array);
    status = ids != NULL ? check_file(ids, written, replacement, error) : RT_FAIL_MEMORY(error);
    free(ids);
    return status;
}

/* Folders */

static void add_place(buffer *text, const json_t *path) {
    char *real = realpath(json_string_value(path), NULL);
    text->failed = text->failed || (real == NULL && errno == ENOMEM);
    buffer_print(text, "%s\n", real != NULL ? real : json_string_value(path));
    free(real);
}

/* A hash of what defines the job, but for its seed. `by_place` has the places of its model and
 * inputs stand for their contents. It is null if an input was a pipe, and NULL if memory ran out.
 */
static json_t *hash_job(const account *of, bool by_place) {
    static const char *const keys[] = {"task", "family", "precision", "cache_precision",
                                       "settings"};
    buffer text = {0};
    for (size_t i = 0; i < sizeof keys / sizeof keys[0]; i++) {
        json_t *value = json_object_get(of->job, keys[i]);
        buffer_add_json(&text, value != NULL ? json_incref(value) : json_null(),
                        JSON_ENCODE_ANY | JSON_SORT_KEYS);
    }
    const char *name;
    json_t *value;
    json_object_foreach (of->job, name, value) {
        if (!by_place && strncmp(name, "model", strlen("model")) == 0 && json_is_string(value)) {
            buffer_print(&text, "%s\n", json_string_value(value));
        }
    }
    if (by_place && json_is_string(json_object_get(of->paths, "model"))) {
        add_place(&text, json_object_get(of->paths, "model"));
    }
    bool is_known = true;
    json_object_foreach (json_object_get(of->job, "input_sha256"), name, value) {
        const json_t *path = json_object_get(of->paths, name);
        is_known = is_known && json_is_string(value);
        if (by_place && json_is_string(path)) {
            add_place(&text, path);
        } else if (is_known) {
            buffer_print(&text, "%s %s\n", name, json_string_value(value));
        }
    }
    digest sum;
    char hexadecimal[RT_DIGEST_TEXT];
    rt_error error;
    const bool is_fine =
        !text.failed && digest_of(&(digest_part){text.data, text.size}, 1, &sum, &error) == RT_OK;
    buffer_free(&text);
    return !is_fine ? NULL : is_known ? json_string(digest_text(&sum, hexadecimal)) : json_null();
}

static json_t *hashes_of(const account *of) { return json_object_get(of->job, "input_sha256"); }

static const char *input_path(const account *of, const char *name) {
    return json_string_value(json_object_get(of->paths, name));
}

/* The hash and the size of each input */
static json_t *list_inputs(const account *of) {
    json_t *inputs = json_object();
    const char *name;
    json_t *hash;
    json_object_foreach (hashes_of(of), name, hash) {
        struct stat facts;
        const char *path = input_path(of, name);
        const json_int_t bytes = path != NULL && stat(path, &facts) == 0 ? facts.st_size : 0;
        if (json_object_set_new(inputs, name, json_pack("[O, I]", hash, bytes)) != 0) {
            json_decref(inputs);
            return NULL;
        }
    }
    return inputs;
}

static json_t *writer_of(const account *of) {
    return json_pack("{s:o, s:o, s:o, s:{}}", "by_contents", hash_job(of, false), "by_place",
                     hash_job(of, true), "inputs", list_inputs(of), "files");
}

static json_t *files_of(const json_t *writer) { return json_object_get(writer, "files"); }

static bool have_same(const json_t *a, const json_t *b, const char *key) {
    return json_is_string(json_object_get(a, key)) &&
           json_equal(json_object_get(a, key), json_object_get(b, key));
}

static bool breaks_line_at(const char *path, uint64_t offset) {
    char around[2] = "";
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    const bool is_read = descriptor >= 0 && pread(descriptor, around, 2, (off_t)offset - 1) == 2;
    if (descriptor >= 0) {
        close(descriptor);
    }
    return is_read && (around[0] == '\n' || around[1] == '\n');
}

static rt_status starts_with(const char *path, const json_t *entry, bool *does, rt_error *error) {
    const char *hash = json_string_value(json_array_get(entry, 0));
    digest sum;
    char text[RT_DIGEST_TEXT];
    RT_TRY(
        digest_of_start(path, (uint64_t)json_integer_value(json_array_get(entry, 1)), &sum, error));
    *does = hash != NULL && strcmp(hash, digest_text(&sum, text)) == 0;
    return RT_OK;
}

/* Whether each of this job's inputs is the earlier writer's, or that with lines added. In a merge,
 * the file that is there may no longer be this job's. */
static rt_status keeps_inputs(const folder_claim *claim, const account *of, const json_t *earlier,
                              bool may_grow, bool *keeps, rt_error *error) {
    const char *name;
    json_t *now;
    *keeps = true;
    json_object_foreach (json_object_get(claim->writer, "inputs"), name, now) {
        const json_t *then = json_object_get(json_object_get(earlier, "inputs"), name);
        if (!*keeps || json_equal(json_array_get(now, 0), json_array_get(then, 0))) {
            continue;
        }
        const char *path = input_path(of, name);
        *keeps = may_grow && path != NULL && path_is_regular(path) &&
                 breaks_line_at(path, (uint64_t)json_integer_value(json_array_get(then, 1)));
        RT_TRY(*keeps ? starts_with(path, then, keeps, error) : RT_OK);
        RT_TRY(*keeps ? starts_with(path, now, keeps, error) : RT_OK);
    }
    return RT_OK;
}

/* A provenance file of rt 0.1.0 has no sizes, so its inputs must be the same. */
static rt_status take_unlisted(folder_claim *claim, const account *of, const account *earlier,
                               rt_error *error) {
    json_t *last = writer_of(earlier);
    char *name = receipt_name(claim->path);
    struct stat facts;
    const bool is_fine = last != NULL && name != NULL;
    if (is_fine && json_equal(hashes_of(of), hashes_of(earlier)) &&
        (have_same(claim->writer, last, "by_contents") ||
         have_same(claim->writer, last, "by_place")) &&
        stat(name, &facts) == 0) {
        claim->unlisted_until = facts.st_mtim;
    }
    free(name);
    json_decref(last);
    return is_fine ? RT_OK : RT_FAIL_MEMORY(error);
}

/* Only the last job with these paths is tried for growth, so that a loop hashes little. */
static rt_status take_earlier(folder_claim *claim, const account *of, const account *earlier,
                              rt_error *error) {
    claim->writers = json_incref(earlier->writers);
    bool is_latest = true;
    for (size_t i = json_array_size(claim->writers); i > 0; i--) {
        json_t *each = json_array_get(claim->writers, i - 1);
        const bool has_same_paths = have_same(claim->writer, each, "by_place");
        bool is_own = have_same(claim->writer, each, "by_contents");
        RT_TRY(has_same_paths && !is_own ? keeps_inputs(claim, of, each, is_latest, &is_own, error)
                                         : RT_OK);
        is_latest = is_latest && !has_same_paths;
        if ((is_own || has_same_paths) && json_is_object(files_of(each)) &&
            json_object_update(is_own ? claim->own : claim->outdated, files_of(each)) != 0) {
            return RT_FAIL_MEMORY(error);
        }
    }
    return claim->writers == NULL ? take_unlisted(claim, of, earlier, error) : RT_OK;
}

rt_status claim_open(folder_claim *claim, const char *path, const account *of, rt_error *error) {
    *claim = (folder_claim){
        .path = path, .writer = writer_of(of), .own = json_object(), .outdated = json_object()};
    if (claim->writer == NULL || claim->own == NULL || claim->outdated == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    receipt found = {.of.job = NULL};
    bool exists = false;
    rt_status status = path_is_folder(path) ? read_provenance(path, &found, &exists, error) : RT_OK;
    status = exists ? take_earlier(claim, of, &found.of, error) : status;
    account_free(&found.of);
    return status;
}

void claim_close(folder_claim *claim) {
    json_decref(claim->writer);
    json_decref(claim->writers);
    json_decref(claim->own);
    json_decref(claim->outdated);
}

/* JSON takes only UTF-8. In new memory, or NULL. */
static char *key_of(const char *name) {
    buffer key = {0};
    buffer_add_utf8(&key, name);
    buffer_add(&key, "", 1);
    if (key.failed) {
        buffer_free(&key);
        return NULL;
    }
    return key.data;
}

static int64_t checksum_in(const json_t *files, const char *key) {
    const json_t *listed = json_object_get(files, key);
    return json_is_integer(listed) ? (int64_t)(uint32_t)json_integer_value(listed) : NOT_WRITTEN;
}

static bool is_no_later(const char *path, struct timespec limit) {
    struct stat facts;
    return stat(path, &facts) == 0 &&
           (facts.st_mtim.tv_sec != limit.tv_sec ? facts.st_mtim.tv_sec < limit.tv_sec
                                                 : facts.st_mtim.tv_nsec <= limit.tv_nsec);
}

rt_status claim_check(const folder_claim *claim, const char *name, const char *replacement,
                      rt_error *error) {
    const size_t length = strlen(claim->path);
    char *path =
        path_format("%s%s%s", claim->path, claim->path[length - 1] == '/' ? "" : "/", name);
    char *key = key_of(name);
    rt_status status = path != NULL && key != NULL ? RT_OK : RT_FAIL_MEMORY(error);
    if (status == RT_OK) {
        /* Copying may have changed the times, so they count only once the contents can too. */
        const bool is_unlisted_own =
            claim->unlisted_until.tv_sec > 0 &&
            (replacement == NULL || is_no_later(path, claim->unlisted_until));
        const int64_t written = is_unlisted_own ? ANY_CONTENTS
                                : json_object_get(claim->outdated, key) != NULL
                                    ? FROM_OTHER_INPUT
                                    : checksum_in(claim->own, key);
        status = check_file(path, written, replacement, error);
    }
    free(key);
    free(path);
    return status;
}

rt_status claim_take(folder_claim *claim, const char *name, const char *replacement,
                     rt_error *error) {
    uint32_t checksum;
    RT_TRY(path_checksum(replacement, &checksum, error));
    char *key = key_of(name);
    const bool is_fine = key != NULL && json_object_set_new(files_of(claim->writer), key,
                                                            json_integer(checksum)) == 0;
    for (size_t i = 0; is_fine && i < json_array_size(claim->writers); i++) {
        json_object_del(files_of(json_array_get(claim->writers, i)), key);
    }
    free(key);
    return is_fine ? RT_OK : RT_FAIL_MEMORY(error);
}

json_t *claim_writers(const folder_claim *claim) {
    json_t *kept = json_array();
    bool is_fine = true;
    for (size_t i = 0; i < json_array_size(claim->writers); i++) {
        json_t *each = json_array_get(claim->writers, i);
        is_fine = is_fine &&
                  (json_object_size(files_of(each)) == 0 || json_array_append(kept, each) == 0);
    }
    if (!is_fine || json_array_append(kept, claim->writer) != 0) {
        json_decref(kept);
        return NULL;
    }
    return kept;
}

typedef struct census {
    const json_t *files;
    size_t unchanged;
} census;

static rt_status count_unchanged(void *context, const char *name, const char *path,
                                 rt_error *error) {
    census *count = context;
    char *key = key_of(name);
    RT_TRY(key != NULL ? RT_OK : RT_FAIL_MEMORY(error));
    const int64_t written = checksum_in(count->files, key);
    free(key);
    uint32_t found = 0;
    RT_TRY(written >= 0 ? path_checksum(path, &found, error) : RT_OK);
    count->unchanged += found == written;
    return RT_OK;
}

rt_status derived_folder_is_whole(const char *path, json_t *writers, bool *is, rt_error *error) {
    census count = {files_of(json_array_get(writers, json_array_size(writers) - 1)), 0};
    RT_TRY(named_files_visit(path, count_unchanged, &count, error));
    *is = count.files != NULL && count.unchanged == json_object_size(count.files);
    return RT_OK;
}
