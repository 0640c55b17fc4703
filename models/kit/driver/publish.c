#include "driver/publish.h"

#include "atomic_file.h"
#include "driver/named_files.h"
#include "driver/paths.h"
#include "formats/digest.h"
#include "formats/names.h"
#include "rt/guard.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

enum { NOT_WRITTEN = -1, ANY_CONTENTS = -2 };

static rt_status has_same_contents(const char *first, const char *second, bool *has,
                                   rt_error *error) {
    digest sums[2];
    RT_TRY(digest_of_file(first, &sums[0], error));
    RT_TRY(digest_of_file(second, &sums[1], error));
    *has = memcmp(&sums[0], &sums[1], sizeof *sums) == 0;
    return RT_OK;
}

/* `written` is the CRC-32 with which rt wrote the file. It may also be replaced if a crash left it
 * as zeros.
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
            written >= 0 ? "it has changed since rt wrote it" : "this job did not write it");
    }
    return access(path, W_OK) == 0 ? RT_OK : fail_path(path, "replace", error);
}

/* A damaged provenance file vouches for nothing. Free found->info whatever happens. */
static rt_status read_provenance(const char *path, provenance *found, bool *exists,
                                 rt_error *error) {
    const rt_status status = provenance_read(path, found, exists, error);
    *exists = status == RT_OK && *exists;
    return status == RT_ERROR_INPUT ? RT_OK : status;
}

rt_status derived_check_mate(const char *path, const char *part, const char *replacement,
                             rt_error *error) {
    provenance found;
    bool exists = false;
    const rt_status status = read_provenance(path, &found, &exists, error);
    job_info_free(&found.info);
    RT_TRY(status);
    const bool is_mate = exists && strcmp(found.file.part, part) == 0;
    return check_file(path, is_mate ? (int64_t)found.file.checksum : NOT_WRITTEN, replacement,
                      error);
}

rt_status derived_check_ids(const char *array, const char *replacement, rt_error *error) {
    provenance found;
    bool exists = false;
    rt_status status = read_provenance(array, &found, &exists, error);
    job_info_free(&found.info);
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

/* A hash of what defines the job, but for its seed. With `by_place`, the paths of the model and
 * inputs stand for their contents. It is JSON's null if an input was a pipe, and NULL if memory ran
 * out.
 */
static json_t *hash_job(const job_info *info, bool by_place) {
    static const char *const keys[] = {"task", "family", "precision", "cache_precision",
                                       "settings"};
    buffer text = {0};
    for (size_t i = 0; i < sizeof keys / sizeof keys[0]; i++) {
        json_t *value = json_object_get(info->job, keys[i]);
        buffer_add_json(&text, value != NULL ? json_incref(value) : json_null(),
                        JSON_ENCODE_ANY | JSON_SORT_KEYS);
    }
    const char *name;
    json_t *value;
    json_object_foreach (info->job, name, value) {
        if (!by_place && strncmp(name, "model", strlen("model")) == 0 && json_is_string(value)) {
            buffer_print(&text, "%s\n", json_string_value(value));
        }
    }
    if (by_place && json_is_string(json_object_get(info->paths, "model"))) {
        add_place(&text, json_object_get(info->paths, "model"));
    }
    bool is_known = true;
    json_object_foreach (json_object_get(info->job, "input_sha256"), name, value) {
        const json_t *path = json_object_get(info->paths, name);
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

static json_t *writer_of(const job_info *info) {
    return json_pack("{s:o, s:o, s:{}}", "by_contents", hash_job(info, false), "by_place",
                     hash_job(info, true), "files");
}

static json_t *files_of(const json_t *writer) { return json_object_get(writer, "files"); }

static bool have_same(const json_t *a, const json_t *b, const char *key) {
    return json_is_string(json_object_get(a, key)) &&
           json_equal(json_object_get(a, key), json_object_get(b, key));
}

static bool is_same_job(const json_t *a, const json_t *b) {
    return have_same(a, b, "by_contents") || have_same(a, b, "by_place");
}

static bool take_files(folder_claim *claim, const json_t *earlier) {
    json_t *files = files_of(earlier);
    const bool has_other_rows = json_object_get(files, claim->table) != NULL &&
                                !have_same(claim->writer, earlier, "by_contents");
    return json_object_update(claim->replaceable, files) == 0 &&
           (!has_other_rows || json_object_update(claim->unclaimed, files) == 0);
}

static rt_status take_writers(folder_claim *claim, const job_info *earlier, rt_error *error) {
    claim->writers = json_incref(earlier->writers);
    bool is_fine = true;
    for (size_t i = 0; is_fine && i < json_array_size(claim->writers); i++) {
        const json_t *each = json_array_get(claim->writers, i);
        is_fine = !is_same_job(claim->writer, each) || !json_is_object(files_of(each)) ||
                  take_files(claim, each);
    }
    if (claim->writers == NULL) {
        json_t *last = writer_of(earlier);
        char *name = provenance_name(claim->path);
        struct stat facts;
        is_fine = last != NULL && name != NULL;
        if (is_fine && is_same_job(claim->writer, last) && stat(name, &facts) == 0) {
            claim->unlisted_until = facts.st_mtim;
        }
        free(name);
        json_decref(last);
    }
    return is_fine ? RT_OK : RT_FAIL_MEMORY(error);
}

rt_status claim_open(folder_claim *claim, const char *path, const char *table, const job_info *info,
                     rt_error *error) {
    *claim = (folder_claim){.path = path,
                            .table = table,
                            .writer = writer_of(info),
                            .replaceable = json_object(),
                            .unclaimed = json_object()};
    if (claim->writer == NULL || claim->replaceable == NULL || claim->unclaimed == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    provenance found = {.info.job = NULL};
    bool exists = false;
    rt_status status = path_is_folder(path) ? read_provenance(path, &found, &exists, error) : RT_OK;
    status = exists ? take_writers(claim, &found.info, error) : status;
    job_info_free(&found.info);
    return status;
}

void claim_close(folder_claim *claim) {
    json_decref(claim->writer);
    json_decref(claim->writers);
    json_decref(claim->replaceable);
    json_decref(claim->unclaimed);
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

static char *path_in(const folder_claim *claim, const char *name) {
    const size_t length = strlen(claim->path);
    return path_format("%s%s%s", claim->path, claim->path[length - 1] == '/' ? "" : "/", name);
}

rt_status claim_check(folder_claim *claim, const char *name, const char *replacement,
                      rt_error *error) {
    char *path = path_in(claim, name);
    char *key = key_of(name);
    rt_status status = path != NULL && key != NULL ? RT_OK : RT_FAIL_MEMORY(error);
    if (status == RT_OK) {
        /* Copying a folder changes its times. So they are tested only at the end, when equal
         * contents can still allow the file. */
        const bool is_unlisted_own =
            claim->unlisted_until.tv_sec > 0 &&
            (replacement == NULL || is_no_later(path, claim->unlisted_until));
        status =
            check_file(path, is_unlisted_own ? ANY_CONTENTS : checksum_in(claim->replaceable, key),
                       replacement, error);
        json_object_del(claim->unclaimed, key);
    }
    free(key);
    free(path);
    return status;
}

rt_status claim_check_rows(const folder_claim *claim, rt_error *error) {
    const char *left = json_object_iter_key(json_object_iter(claim->unclaimed));
    if (left == NULL) {
        return RT_OK;
    }
    char *path = path_in(claim, claim->table);
    RT_TRY(path != NULL ? RT_OK : RT_FAIL_MEMORY(error));
    const char *ending = strrchr(left, '.');
    const rt_status status =
        access(path, F_OK) != 0
            ? RT_OK
            : RT_FAIL(error, RT_ERROR_INPUT,
                      "%s: it would lose the rows of '%.*s', which this run does not write; move "
                      "it away, or give -o another name",
                      path, (int)(ending != NULL ? (size_t)(ending - left) : strlen(left)), left);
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

/* A folder's files grow in a folder of their own, the stage. They move to the output only once all
 * are whole and checked, and the moves cannot be cancelled. */

static rt_status remove_file(void *context, const char *name, const char *path, rt_error *error) {
    (void)context;
    (void)name;
    return unlink(path) == 0 ? RT_OK : fail_writing(path, error);
}

static rt_status take_file(void *claim, const char *name, const char *path, rt_error *error) {
    RT_TRY(claim_check(claim, name, path, error));
    return claim_take(claim, name, path, error);
}

static rt_status move_file(void *context, const char *name, const char *staged, rt_error *error) {
    char *path = path_format("%s/%s", ((const folder_claim *)context)->path, name);
    if (path == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    const rt_status status = atomic_file_rename(staged, path) ? RT_OK : fail_writing(path, error);
    free(path);
    return status;
}

/* Jobs that share the folder take turns, where the file system has locks. */
static rt_status lock_folder(const char *path, int *descriptor, rt_error *error) {
    *descriptor = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return *descriptor >= 0 && (flock(*descriptor, LOCK_EX) == 0 || errno != EINTR)
               ? RT_OK
               : fail_writing(path, error);
}

/* Renames the stage if there is no folder yet. Then the stage's lock is the folder's. */
static rt_status rename_stage(const char *stage, const char *path, bool *is_renamed,
                              rt_error *error) {
    *is_renamed = rename(stage, path) == 0;
    return *is_renamed || errno == ENOTEMPTY || errno == EEXIST ? RT_OK : fail_writing(path, error);
}

/* *is_done is false if another job made the folder first. */
static rt_status put_in_place(const char *stage, const char *path, job_info info, file_facts file,
                              bool *is_done, rt_error *error) {
    const bool exists = access(path, F_OK) == 0;
    int lock;
    folder_claim claim = {.path = path};
    rt_status status = lock_folder(exists ? path : stage, &lock, error);
    /* Once, since a sync for each of many small files takes minutes. */
    status = status == RT_OK && syncfs(lock) != 0 ? fail_writing(path, error) : status;
    status = status == RT_OK ? claim_open(&claim, path, file.table, &info, error) : status;
    status = status == RT_OK ? named_files_visit(stage, take_file, &claim, error) : status;
    status = status == RT_OK ? claim_check_rows(&claim, error) : status;
    info.writers = status == RT_OK ? claim_writers(&claim) : NULL;
    status = status == RT_OK && info.writers == NULL ? RT_FAIL_MEMORY(error) : status;
    *is_done = true;
    if (status == RT_OK) {
        status = exists ? named_files_visit(stage, move_file, &claim, error)
                        : rename_stage(stage, path, is_done, error);
    }
    status = status == RT_OK && *is_done ? provenance_write(path, &info, file, error) : status;
    json_decref(info.writers);
    claim_close(&claim);
    if (lock >= 0) {
        close(lock);
    }
    return status;
}

static rt_status fill_and_move(spool *from, const char *stage, const job_info *info,
                               file_facts file, rt_error *error) {
    if (mkdir(stage, 0777) != 0 && errno != EEXIST) {
        return fail_writing(spool_final_path(from), error);
    }
    RT_TRY(named_files_visit(stage, remove_file, NULL, error));
    RT_TRY(spool_assemble(from, stage, error));
    bool is_done;
    RT_TRY(put_in_place(stage, spool_final_path(from), *info, file, &is_done, error));
    return is_done ? RT_OK
                   : put_in_place(stage, spool_final_path(from), *info, file, &is_done, error);
}

static rt_status publish_folder(spool *from, const job_info *info, file_facts file,
                                rt_error *error) {
    char *stage = part_name(spool_path(from));
    if (stage == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    struct stat facts;
    const bool is_link = lstat(stage, &facts) == 0 && S_ISLNK(facts.st_mode);
    const rt_status status = is_link && unlink(stage) != 0
                                 ? fail_writing(stage, error)
                                 : fill_and_move(from, stage, info, file, error);
    if (status != RT_OK && !is_link) {
        named_files_visit(stage, remove_file, NULL, &(rt_error){RT_OK, ""});
    }
    rmdir(stage);
    free(stage);
    return status;
}

/* No provenance file is left beside a file that it does not describe. An id list is checked against
 * the old one, so its writer removes that. */
rt_status publish_output(spool *from, const char *path, const job_info *info, file_facts file,
                         rt_error *error) {
    if (info != NULL && file_is_folder(&file)) {
        return publish_folder(from, info, file, error);
    }
    RT_TRY(file_has_ids(&file) ? RT_OK : provenance_remove(path, error));
    RT_TRY(spool_publish(from, error));
    return info != NULL ? provenance_write(path, info, file, error) : RT_OK;
}
