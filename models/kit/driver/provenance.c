#include "driver/provenance.h"

#include "driver/compressor.h"
#include "driver/named_files.h"
#include "driver/paths.h"
#include "json_text.h"

#include <endian.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

enum { FORMAT_VERSION = 1, MOST_FOLDER_BYTES = 1 << 30 /* it lists the files */ };

json_t *job_info_pack(const job_info *from) {
    const shard *part = &from->part;
    json_t *packed = json_pack(
        "{s:i, s:s, s:O, s:O, s:{s:I, s:I, s:I, s:I, s:I}, s:{s:s, s:I, s:I, s:I, s:I}, s:O}",
        "format_version", FORMAT_VERSION, "rt_version", from->version, "job", from->job, "paths",
        from->paths, "shard", "index", (json_int_t)part->index, "count", (json_int_t)part->count,
        "first", (json_int_t)part->first, "end", (json_int_t)part->end, "total",
        (json_int_t)part->total, "counts", "unit", from->unit, "records",
        (json_int_t)job_info_written(from), "failed", (json_int_t)from->failed, "gaps",
        (json_int_t)from->gaps, "skipped_in_input", (json_int_t)from->skipped, "runs", from->runs);
    if (from->missing != NULL &&
        json_object_set_new(packed, "missing",
                            json_pack("{s:O, s:I}", "records", from->missing, "spool_crc32",
                                      (json_int_t)from->spool_checksum)) != 0) {
        json_decref(packed);
        return NULL;
    }
    return packed;
}

/* The format "s*" would leave the key out if memory ran out. */
json_t *file_facts_pack(const file_facts *from) {
    json_t *packed = json_pack("{s:s, s:s, s:s, s:b, s:b, s:i, s:I, s:I, s:I}", "format",
                               from->format, "part", from->part, "table", from->table, "compressed",
                               from->is_compressed, "assembled", from->is_assembled, "level",
                               from->level, "header_bytes", (json_int_t)from->header_bytes, "size",
                               (json_int_t)from->size, "crc32", (json_int_t)from->checksum);
    if (from->part[0] == '\0') {
        json_object_del(packed, "part");
    }
    if (from->table[0] == '\0') {
        json_object_del(packed, "table");
    }
    if (from->has_ids_checksum &&
        json_object_set_new(packed, "ids_crc32", json_integer(from->ids_checksum)) != 0) {
        json_decref(packed);
        return NULL;
    }
    return packed;
}

static rt_status fail_damaged(const json_error_t *why, rt_error *error) {
    return json_error_code(why) == json_error_out_of_memory
               ? RT_FAIL_MEMORY(error)
               : RT_FAIL(error, RT_ERROR_INPUT, "it is damaged: %s", why->text);
}

static bool take_text(const char *from, char *to, size_t size) {
    return (size_t)snprintf(to, size, "%s", from) < size;
}

/* Small enough that no sum of them overflows */
static bool are_counts(const json_int_t *numbers, size_t count) {
    bool are = true;
    for (size_t i = 0; i < count; i++) {
        are = are && numbers[i] >= 0 && numbers[i] <= INT64_C(1) << 60;
    }
    return are;
}

static bool are_runs(json_t *runs) {
    bool are = json_is_array(runs);
    for (size_t i = 0; are && i < json_array_size(runs); i++) {
        const json_t *records = json_object_get(json_array_get(runs, i), "records");
        const json_t *seconds = json_object_get(json_array_get(runs, i), "seconds");
        are = json_is_integer(records) &&
              are_counts(&(json_int_t){json_integer_value(records)}, 1) &&
              json_is_number(seconds) && json_number_value(seconds) >= 0 &&
              json_number_value(seconds) < 1e15;
    }
    return are;
}

static rt_status job_info_unpack(json_t *from, job_info *found, rt_error *error) {
    enum { INDEX, COUNT, FIRST, END, TOTAL, RECORDS, FAILED, GAPS, SKIPPED, NUMBERS };
    json_int_t numbers[NUMBERS];
    const char *version;
    const char *unit;
    json_t *parts[3];
    json_error_t why;
    if (json_unpack_ex(
            from, &why, 0,
            "{s:s, s:o, s:o, s:{s:I, s:I, s:I, s:I, s:I}, s:{s:s, s:I, s:I, s:I, s:I}, s:o}",
            "rt_version", &version, "job", &parts[0], "paths", &parts[1], "shard", "index",
            &numbers[INDEX], "count", &numbers[COUNT], "first", &numbers[FIRST], "end",
            &numbers[END], "total", &numbers[TOTAL], "counts", "unit", &unit, "records",
            &numbers[RECORDS], "failed", &numbers[FAILED], "gaps", &numbers[GAPS],
            "skipped_in_input", &numbers[SKIPPED], "runs", &parts[2]) != 0) {
        return fail_damaged(&why, error);
    }
    if (!are_counts(numbers, NUMBERS) || numbers[INDEX] >= numbers[COUNT] ||
        numbers[END] > numbers[TOTAL] ||
        numbers[FIRST] + numbers[RECORDS] + numbers[FAILED] + numbers[GAPS] > numbers[END] ||
        !json_is_string(json_object_get(parts[0], "family")) || !json_is_object(parts[1]) ||
        !are_runs(parts[2]) || !take_text(version, found->version, sizeof found->version) ||
        !take_text(unit, found->unit, sizeof found->unit)) {
        return RT_FAIL(error, RT_ERROR_INPUT, "it is damaged: its values do not fit together");
    }
    found->job = json_incref(parts[0]);
    found->paths = json_incref(parts[1]);
    found->runs = json_incref(parts[2]);
    const json_t *missing = json_object_get(from, "missing");
    found->missing = json_incref(json_object_get(missing, "records"));
    found->spool_checksum = (uint32_t)json_integer_value(json_object_get(missing, "spool_crc32"));
    found->writers = json_incref(json_object_get(from, "writers"));
    found->part =
        (shard){(uint64_t)numbers[INDEX], (uint64_t)numbers[COUNT], (uint64_t)numbers[FIRST],
                (uint64_t)numbers[END], (uint64_t)numbers[TOTAL]};
    found->done = (uint64_t)(numbers[RECORDS] + numbers[FAILED] + numbers[GAPS]);
    found->gaps = (uint64_t)numbers[GAPS];
    found->failed = (uint64_t)numbers[FAILED];
    found->skipped = (uint64_t)numbers[SKIPPED];
    return RT_OK;
}

rt_status job_info_parse(const void *text, size_t size, size_t most, json_t **whole,
                         job_info *found, rt_error *error) {
    json_error_t why;
    *found = (job_info){.job = NULL};
    *whole = NULL;
    if (size > most) {
        return RT_FAIL(error, RT_ERROR_INPUT, "it is over the limit of %zu bytes", most);
    }
    const rt_status status =
        json_text_parse(size > 0 ? text : "", size, JSON_REJECT_DUPLICATES, whole, &why);
    if (status != RT_OK) {
        return status == RT_ERROR_MEMORY ? RT_FAIL_MEMORY(error) : fail_damaged(&why, error);
    }
    const json_int_t version = json_integer_value(json_object_get(*whole, "format_version"));
    if (version > FORMAT_VERSION) {
        return RT_FAIL(error, RT_ERROR_INPUT, "its format is version %lld, from a later rt",
                       version);
    }
    return version == FORMAT_VERSION
               ? job_info_unpack(*whole, found, error)
               : RT_FAIL(error, RT_ERROR_INPUT, "it is damaged: it has no format_version");
}

rt_status file_facts_unpack(json_t *from, file_facts *found, rt_error *error) {
    enum { LEVEL, HEADER, SIZE, CHECKSUM, NUMBERS };
    json_int_t numbers[NUMBERS];
    const char *format;
    const char *part = "";
    const char *table = "";
    int is_compressed;
    int is_assembled;
    json_error_t why;
    if (json_unpack_ex(from, &why, 0, "{s:s, s?s, s?s, s:b, s:b, s:I, s:I, s:I, s:I}", "format",
                       &format, "part", &part, "table", &table, "compressed", &is_compressed,
                       "assembled", &is_assembled, "level", &numbers[LEVEL], "header_bytes",
                       &numbers[HEADER], "size", &numbers[SIZE], "crc32",
                       &numbers[CHECKSUM]) != 0) {
        return fail_damaged(&why, error);
    }
    const json_t *ids = json_object_get(from, "ids_crc32");
    *found = (file_facts){.has_ids_checksum = ids != NULL,
                          .ids_checksum = (uint32_t)json_integer_value(ids),
                          .is_compressed = is_compressed != 0,
                          .is_assembled = is_assembled != 0,
                          .level = (int32_t)(numbers[LEVEL] & 15),
                          .header_bytes = (uint64_t)numbers[HEADER],
                          .size = (uint64_t)numbers[SIZE],
                          .checksum = (uint32_t)numbers[CHECKSUM]};
    return are_counts(numbers, NUMBERS) && numbers[LEVEL] <= 9 && numbers[CHECKSUM] <= UINT32_MAX &&
                   take_text(format, found->format, sizeof found->format) &&
                   take_text(part, found->part, sizeof found->part) &&
                   take_text(table, found->table, sizeof found->table)
               ? RT_OK
               : RT_FAIL(error, RT_ERROR_INPUT, "it is damaged: a file's values are out of range");
}

void job_info_free(job_info *info) {
    json_decref(info->job);
    json_decref(info->paths);
    json_decref(info->runs);
    json_decref(info->choices);
    json_decref(info->writers);
    json_decref(info->missing);
    info->job = info->paths = info->runs = info->choices = info->writers = info->missing = NULL;
}

static bool are_alike(json_t *a, json_t *b) {
    const char *key;
    json_t *value;
    bool are = true;
    json_object_foreach (a, key, value) {
        are = are && (strcmp(key, "records") == 0 || strcmp(key, "seconds") == 0 ||
                      json_equal(value, json_object_get(b, key)));
    }
    return are;
}

static double number_at(json_t *object, const char *key) {
    return json_number_value(json_object_get(object, key));
}

bool job_info_add_run(json_t *runs, json_t *run) {
    for (size_t i = 0; i < json_array_size(runs); i++) {
        json_t *known = json_array_get(runs, i);
        if (are_alike(known, run)) {
            const double records =
                fmin(number_at(known, "records") + number_at(run, "records"), 0x1p60);
            const double seconds = number_at(known, "seconds") + number_at(run, "seconds");
            return json_object_set_new(known, "records", json_integer((json_int_t)records)) == 0 &&
                   json_object_set_new(known, "seconds", json_real(seconds)) == 0;
        }
    }
    /* A deep copy that runs out of memory may just lack a member. */
    json_t *copy = json_deep_copy(run);
    return json_array_append_new(runs, copy) == 0 && json_equal(copy, run);
}

double job_info_seconds(const job_info *info) {
    double seconds = 0;
    for (size_t i = 0; i < json_array_size(info->runs); i++) {
        seconds += number_at(json_array_get(info->runs, i), "seconds");
    }
    return seconds;
}

missing_record missing_at(const json_t *missing, size_t place) {
    const json_t *pair = json_array_get(missing, place);
    return (missing_record){(uint64_t)json_integer_value(json_array_get(pair, 0)),
                            (uint64_t)json_integer_value(json_array_get(pair, 1))};
}

bool job_info_lists_missing(const job_info *info) {
    missing_record least = {info->part.first, 0};
    bool lists = info->failed > 0 && json_array_size(info->missing) == info->failed;
    for (size_t i = 0; lists && i < info->failed; i++) {
        const missing_record next = missing_at(info->missing, i);
        lists =
            next.index >= least.index && next.index < info->part.end && next.offset >= least.offset;
        least = (missing_record){next.index + 1, next.offset};
    }
    return lists;
}

rt_status job_info_check_whole(const job_info *info, const char *path, const char *advice,
                               rt_error *error) {
    return info->failed == 0
               ? RT_OK
               : RT_FAIL(error, RT_ERROR_MEMORY,
                         "%s lacks %" PRIu64 " of %" PRIu64 " %s, which did not fit in memory%s",
                         path != NULL ? path : "the output", info->failed, info->done - info->gaps,
                         info->unit, advice);
}

static int add_piece(const char *piece, size_t size, void *text) {
    buffer_add(text, piece, size);
    return 0;
}

void buffer_add_json(buffer *text, json_t *value, size_t flags) {
    if (value == NULL ||
        json_dump_callback(value, add_piece, text, flags | JSON_REAL_PRECISION(15)) != 0) {
        text->failed = true;
    }
    json_decref(value);
}

rt_status provenance_parse(const void *text, size_t size, provenance *found, rt_error *error) {
    json_t *whole;
    rt_status status = job_info_parse(text, size, MOST_FOLDER_BYTES, &whole, &found->info, error);
    if (status == RT_OK) {
        status = file_facts_unpack(json_object_get(whole, "output"), &found->file, error);
    }
    json_decref(whole);
    return status;
}

char *provenance_name(const char *path) {
    char *real = realpath(path, NULL);
    if (real == NULL && (errno == ENOMEM || (real = path_followed(path, true)) == NULL)) {
        return NULL;
    }
    char *beside = path_format("%s" PROVENANCE_SUFFIX, real);
    char *inside = path_format("%s/" PROVENANCE_SUFFIX, real);
    char *parent = path_format("%s/..", real);
    char *name = NULL;
    if (beside != NULL && inside != NULL && parent != NULL) {
        const bool is_inside =
            access(beside, F_OK) != 0 &&
            (access(inside, F_OK) == 0 || (access(parent, F_OK) == 0 && access(parent, W_OK) != 0));
        name = strdup(is_inside ? inside : beside);
    }
    free(beside);
    free(inside);
    free(parent);
    free(real);
    errno = ENOMEM;
    return name;
}

rt_status provenance_read(const char *path, provenance *found, bool *exists, rt_error *error) {
    *found = (provenance){.info.job = NULL};
    char *name = provenance_name(path);
    if (name == NULL) {
        return fail_path(path, "open", error);
    }
    buffer text = {0};
    /* A folder's may outlast it. */
    const size_t most =
        access(path, F_OK) == 0 && !path_is_folder(path) ? MOST_INFO_BYTES : MOST_FOLDER_BYTES;
    rt_status status = file_load(name, most, &text, exists, error);
    if (status == RT_OK && *exists &&
        (status = provenance_parse(text.data, text.size, found, error)) != RT_OK) {
        rt_error_set(error, status, "%s: %s", name, error->message);
    }
    buffer_free(&text);
    free(name);
    return status;
}

static rt_status measure(const char *path, uint64_t *size, bool *exists, rt_error *error) {
    struct stat facts;
    *exists = stat(path, &facts) == 0;
    *size = *exists ? (uint64_t)facts.st_size : 0;
    return *exists && S_ISDIR(facts.st_mode) ? named_files_count(path, size, error) : RT_OK;
}

static rt_status take_checksum(const char *path, uint32_t *checksum, rt_error *error) {
    return path_is_folder(path) ? named_files_checksum(path, checksum, error)
                                : path_checksum(path, checksum, error);
}

static rt_status take_ids_checksum(const char *array, uint32_t *checksum, bool *exists,
                                   rt_error *error) {
    char *ids = path_of_ids(array);
    if (ids == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    *exists = access(ids, F_OK) == 0;
    const rt_status status = *exists ? path_checksum(ids, checksum, error) : RT_OK;
    free(ids);
    return status;
}

rt_status provenance_write(const char *path, const job_info *info, file_facts file,
                           rt_error *error) {
    if (file.is_assembled) {
        file.checksum = 0;
        RT_TRY(measure(path, &file.size, &(bool){false}, error));
        /* A folder may be shared, and its files have checksums of their own. */
        RT_TRY(info->part.count > 1 || !file_is_folder(&file)
                   ? take_checksum(path, &file.checksum, error)
                   : RT_OK);
    }
    RT_TRY(file_has_ids(&file)
               ? take_ids_checksum(path, &file.ids_checksum, &file.has_ids_checksum, error)
               : RT_OK);
    char *name = provenance_name(path);
    if (name == NULL) {
        return fail_path(path, "open", error);
    }
    json_t *whole = job_info_pack(info);
    buffer text = {
        .failed = json_object_set_new(whole, "output", file_facts_pack(&file)) != 0 ||
                  (info->writers != NULL && json_object_set(whole, "writers", info->writers) != 0)};
    buffer_add_json(&text, whole, JSON_INDENT(2));
    buffer_add(&text, "\n", 1);
    const rt_status status = file_replace(name, &text, path_mode(path), error);
    buffer_free(&text);
    free(name);
    return status;
}

rt_status provenance_remove(const char *path, rt_error *error) {
    char *name = provenance_name(path);
    if (name == NULL) {
        return fail_path(path, "open", error);
    }
    const rt_status status =
        unlink(name) == 0 || errno == ENOENT ? RT_OK : fail_path(name, "replace", error);
    free(name);
    return status;
}

rt_status provenance_fits(const char *path, const file_facts *file, bool reads, bool *fits,
                          rt_error *error) {
    uint64_t size;
    RT_TRY(measure(path, &size, fits, error));
    *fits = *fits && size == file->size;
    if (!*fits || !reads) {
        return RT_OK;
    }
    uint32_t found = 0;
    if (file->is_assembled && file->checksum == 0) {
        *fits = !path_is_blank(path);
    } else {
        RT_TRY(take_checksum(path, &found, error));
        *fits = found == file->checksum;
    }
    return RT_OK;
}

rt_status provenance_fits_ids(const char *path, const file_facts *file, bool *fits,
                              rt_error *error) {
    uint32_t found = 0;
    *fits = true;
    RT_TRY(file_has_ids(file) ? take_ids_checksum(path, &found, fits, error) : RT_OK);
    *fits = *fits && (!file->has_ids_checksum || found == file->ids_checksum);
    return RT_OK;
}

enum { MOST_STATE_BYTES = 1 << 28 };

static uint32_t checksum_of(const void *data, size_t size) {
    return htole32((uint32_t)crc32_z(0, data, size));
}

/* Takes the next `size` of the bytes that are left. */
static bool take_bytes(const json_t *size, size_t most, rt_source *left, rt_source *taken) {
    const json_int_t bytes = json_is_integer(size) ? json_integer_value(size) : -1;
    if (bytes < 0 || (uint64_t)bytes > left->bytes || (uint64_t)bytes > most) {
        return false;
    }
    *taken = (rt_source){left->data, (size_t)bytes};
    *left = (rt_source){(const char *)left->data + bytes, left->bytes - (size_t)bytes};
    return true;
}

static rt_status unpack(json_t *whole, rt_source left, resume_state *state, rt_error *error) {
    json_t *files = json_object_get(whole, "outputs");
    state->is_complete = json_is_true(json_object_get(whole, "complete"));
    state->info.choices = json_incref(json_object_get(whole, "kernels"));
    state->text_bytes = (uint64_t)json_integer_value(json_object_get(whole, "text_bytes"));
    state->file_count = json_array_size(files);
    bool fits = state->file_count > 0 && state->file_count <= DRIVER_MOST_FILES;
    for (size_t i = 0; fits && i < state->file_count; i++) {
        json_t *file = json_array_get(files, i);
        RT_TRY(file_facts_unpack(file, &state->files[i], error));
        fits = take_bytes(json_object_get(file, "tail_bytes"), COMPRESSOR_BLOCK - 1, &left,
                          &state->tails[i]);
    }
    return fits &&
                   take_bytes(json_object_get(whole, "summary_bytes"), SIZE_MAX, &left,
                              &state->summary) &&
                   left.bytes == sizeof(uint32_t)
               ? RT_OK
               : RT_FAIL(error, RT_ERROR_INPUT, "it is damaged: its parts do not fill it");
}

rt_status resume_state_parse(const void *data, size_t size, resume_state *state, rt_error *error) {
    *state = (resume_state){.file_count = 0};
    const char *end = size > 0 ? memchr(data, '\n', size) : NULL;
    if (end == NULL) {
        return RT_FAIL(error, RT_ERROR_INPUT, "it is damaged: it has no first line");
    }
    const size_t line = (size_t)(end + 1 - (const char *)data);
    json_t *whole;
    rt_status status = job_info_parse(data, line, MOST_INFO_BYTES, &whole, &state->info, error);
    if (status == RT_OK) {
        status = unpack(whole, (rt_source){end + 1, size - line}, state, error);
    }
    json_decref(whole);
    RT_TRY(status);
    const uint32_t right = checksum_of(data, size - sizeof right);
    return memcmp((const char *)data + size - sizeof right, &right, sizeof right) == 0
               ? RT_OK
               : RT_FAIL(error, RT_ERROR_INPUT, "it is damaged: its checksum is wrong");
}

rt_status resume_state_read(const char *path, buffer *content, resume_state *state, bool *exists,
                            rt_error *error) {
    *state = (resume_state){.file_count = 0};
    RT_TRY(file_load(path, MOST_STATE_BYTES, content, exists, error));
    const rt_status status =
        *exists ? resume_state_parse(content->data, content->size, state, error) : RT_OK;
    if (status == RT_ERROR_INPUT) {
        rt_error_set(error, status, "%s: %s; remove it to start afresh", path, error->message);
    }
    return status;
}

static bool set_size(json_t *object, const char *key, size_t size) {
    return json_object_set_new(object, key, json_integer((json_int_t)size)) == 0;
}

rt_status resume_state_write(const char *path, const resume_state *from, mode_t most,
                             rt_error *error) {
    json_t *whole = job_info_pack(&from->info);
    bool is_fine = json_object_set_new(whole, "complete", json_boolean(from->is_complete)) == 0 &&
                   (from->info.choices == NULL ||
                    json_object_set(whole, "kernels", from->info.choices) == 0) &&
                   set_size(whole, "text_bytes", from->text_bytes) &&
                   set_size(whole, "summary_bytes", from->summary.bytes) &&
                   json_object_set_new(whole, "outputs", json_array()) == 0;
    for (size_t i = 0; is_fine && i < from->file_count; i++) {
        json_t *file = file_facts_pack(&from->files[i]);
        is_fine = json_array_append_new(json_object_get(whole, "outputs"), file) == 0 &&
                  set_size(file, "tail_bytes", from->tails[i].bytes);
    }
    buffer content = {.failed = !is_fine};
    buffer_add_json(&content, whole, JSON_COMPACT);
    buffer_add(&content, "\n", 1);
    for (size_t i = 0; i <= from->file_count; i++) {
        const rt_source *bytes = i < from->file_count ? &from->tails[i] : &from->summary;
        buffer_add(&content, bytes->bytes > 0 ? bytes->data : "", bytes->bytes);
    }
    buffer_add(&content, &(uint32_t){checksum_of(content.data, content.size)}, sizeof(uint32_t));
    const rt_status status = file_replace(path, &content, most, error);
    buffer_free(&content);
    return status;
}

rt_status resume_state_name(const char *path, spool_assembly assembly, char **name,
                            rt_error *error) {
    char *spooled = spool_name(path, assembly);
    if (spooled == NULL) {
        return fail_path(path, "create", error);
    }
    *name = path_format("%s" STATE_SUFFIX, spooled);
    free(spooled);
    return *name != NULL ? RT_OK : RT_FAIL_MEMORY(error);
}
