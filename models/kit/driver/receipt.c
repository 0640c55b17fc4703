#include "driver/receipt.h"

#include "driver/named_files.h"
#include "driver/paths.h"
#include "json_text.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <sys/stat.h>
#include <unistd.h>

enum { FORMAT_VERSION = 1, MOST_FOLDER_BYTES = 1 << 30 /* it lists the files */ };

json_t *account_pack(const account *from) {
    const shard *part = &from->part;
    json_t *made = json_pack(
        "{s:i, s:s, s:O, s:O, s:{s:I, s:I, s:I, s:I, s:I}, s:{s:s, s:I, s:I, s:I, s:I}, s:O}",
        "format_version", FORMAT_VERSION, "rt_version", from->version, "job", from->job, "paths",
        from->paths, "shard", "index", (json_int_t)part->index, "count", (json_int_t)part->count,
        "first", (json_int_t)part->first, "end", (json_int_t)part->end, "total",
        (json_int_t)part->total, "counts", "unit", from->unit, "records",
        (json_int_t)account_written(from), "failed", (json_int_t)from->failed, "gaps",
        (json_int_t)from->gaps, "skipped_in_input", (json_int_t)from->skipped, "runs", from->runs);
    if (from->missing != NULL &&
        json_object_set_new(made, "missing",
                            json_pack("{s:O, s:I}", "records", from->missing, "spool_crc32",
                                      (json_int_t)from->spool_checksum)) != 0) {
        json_decref(made);
        return NULL;
    }
    return made;
}

/* The format "s*" would leave the key out if memory ran out. */
json_t *file_facts_pack(const file_facts *from) {
    json_t *made = json_pack("{s:s, s:s, s:s, s:b, s:b, s:i, s:I, s:I, s:I}", "format",
                             from->format, "part", from->part, "table", from->table, "compressed",
                             from->is_compressed, "assembled", from->is_assembled, "level",
                             from->level, "header_bytes", (json_int_t)from->header_bytes, "size",
                             (json_int_t)from->size, "crc32", (json_int_t)from->checksum);
    if (from->part[0] == '\0') {
        json_object_del(made, "part");
    }
    if (from->table[0] == '\0') {
        json_object_del(made, "table");
    }
    if (from->has_ids_checksum &&
        json_object_set_new(made, "ids_crc32", json_integer(from->ids_checksum)) != 0) {
        json_decref(made);
        return NULL;
    }
    return made;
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

static rt_status account_unpack(json_t *from, account *made, rt_error *error) {
    enum { INDEX, COUNT, FIRST, END, TOTAL, RECORDS, FAILED, GAPS, SKIPPED, NUMBERS };
    json_int_t found[NUMBERS];
    const char *version;
    const char *unit;
    json_t *parts[3];
    json_error_t why;
    if (json_unpack_ex(
            from, &why, 0,
            "{s:s, s:o, s:o, s:{s:I, s:I, s:I, s:I, s:I}, s:{s:s, s:I, s:I, s:I, s:I}, s:o}",
            "rt_version", &version, "job", &parts[0], "paths", &parts[1], "shard", "index",
            &found[INDEX], "count", &found[COUNT], "first", &found[FIRST], "end", &found[END],
            "total", &found[TOTAL], "counts", "unit", &unit, "records", &found[RECORDS], "failed",
            &found[FAILED], "gaps", &found[GAPS], "skipped_in_input", &found[SKIPPED], "runs",
            &parts[2]) != 0) {
        return fail_damaged(&why, error);
    }
    if (!are_counts(found, NUMBERS) || found[INDEX] >= found[COUNT] || found[END] > found[TOTAL] ||
        found[FIRST] + found[RECORDS] + found[FAILED] + found[GAPS] > found[END] ||
        !json_is_string(json_object_get(parts[0], "family")) || !json_is_object(parts[1]) ||
        !are_runs(parts[2]) || !take_text(version, made->version, sizeof made->version) ||
        !take_text(unit, made->unit, sizeof made->unit)) {
        return RT_FAIL(error, RT_ERROR_INPUT, "it is damaged: its values do not fit together");
    }
    made->job = json_incref(parts[0]);
    made->paths = json_incref(parts[1]);
    made->runs = json_incref(parts[2]);
    const json_t *missing = json_object_get(from, "missing");
    made->missing = json_incref(json_object_get(missing, "records"));
    made->spool_checksum = (uint32_t)json_integer_value(json_object_get(missing, "spool_crc32"));
    made->writers = json_incref(json_object_get(from, "writers"));
    made->part = (shard){(uint64_t)found[INDEX], (uint64_t)found[COUNT], (uint64_t)found[FIRST],
                         (uint64_t)found[END], (uint64_t)found[TOTAL]};
    made->done = (uint64_t)(found[RECORDS] + found[FAILED] + found[GAPS]);
    made->gaps = (uint64_t)found[GAPS];
    made->failed = (uint64_t)found[FAILED];
    made->skipped = (uint64_t)found[SKIPPED];
    return RT_OK;
}

rt_status account_parse(const void *text, size_t size, size_t most, json_t **whole, account *made,
                        rt_error *error) {
    json_error_t why;
    *made = (account){.job = NULL};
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
               ? account_unpack(*whole, made, error)
               : RT_FAIL(error, RT_ERROR_INPUT, "it is damaged: it has no format_version");
}

rt_status file_facts_unpack(json_t *from, file_facts *made, rt_error *error) {
    enum { LEVEL, HEADER, SIZE, CHECKSUM, NUMBERS };
    json_int_t found[NUMBERS];
    const char *format;
    const char *part = "";
    const char *table = "";
    int is_compressed;
    int is_assembled;
    json_error_t why;
    if (json_unpack_ex(from, &why, 0, "{s:s, s?s, s?s, s:b, s:b, s:I, s:I, s:I, s:I}", "format",
                       &format, "part", &part, "table", &table, "compressed", &is_compressed,
                       "assembled", &is_assembled, "level", &found[LEVEL], "header_bytes",
                       &found[HEADER], "size", &found[SIZE], "crc32", &found[CHECKSUM]) != 0) {
        return fail_damaged(&why, error);
    }
    const json_t *ids = json_object_get(from, "ids_crc32");
    *made = (file_facts){.has_ids_checksum = ids != NULL,
                         .ids_checksum = (uint32_t)json_integer_value(ids),
                         .is_compressed = is_compressed != 0,
                         .is_assembled = is_assembled != 0,
                         .level = (int32_t)(found[LEVEL] & 15),
                         .header_bytes = (uint64_t)found[HEADER],
                         .size = (uint64_t)found[SIZE],
                         .checksum = (uint32_t)found[CHECKSUM]};
    return are_counts(found, NUMBERS) && found[LEVEL] <= 9 && found[CHECKSUM] <= UINT32_MAX &&
                   take_text(format, made->format, sizeof made->format) &&
                   take_text(part, made->part, sizeof made->part) &&
                   take_text(table, made->table, sizeof made->table)
               ? RT_OK
               : RT_FAIL(error, RT_ERROR_INPUT, "it is damaged: a file's values are out of range");
}

void account_free(account *gone) {
    json_decref(gone->job);
    json_decref(gone->paths);
    json_decref(gone->runs);
    json_decref(gone->choices);
    json_decref(gone->writers);
    json_decref(gone->missing);
    gone->job = gone->paths = gone->runs = gone->choices = gone->writers = gone->missing = NULL;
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

bool account_add_run(json_t *runs, json_t *run) {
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

double account_seconds(const account *of) {
    double seconds = 0;
    for (size_t i = 0; i < json_array_size(of->runs); i++) {
        seconds += number_at(json_array_get(of->runs, i), "seconds");
    }
    return seconds;
}

missing_record missing_at(const json_t *missing, size_t place) {
    const json_t *pair = json_array_get(missing, place);
    return (missing_record){(uint64_t)json_integer_value(json_array_get(pair, 0)),
                            (uint64_t)json_integer_value(json_array_get(pair, 1))};
}

bool account_lists_missing(const account *of) {
    missing_record least = {of->part.first, 0};
    bool lists = of->failed > 0 && json_array_size(of->missing) == of->failed;
    for (size_t i = 0; lists && i < of->failed; i++) {
        const missing_record next = missing_at(of->missing, i);
        lists =
            next.index >= least.index && next.index < of->part.end && next.offset >= least.offset;
        least = (missing_record){next.index + 1, next.offset};
    }
    return lists;
}

rt_status account_check_whole(const account *of, const char *path, const char *advice,
                              rt_error *error) {
    return of->failed == 0
               ? RT_OK
               : RT_FAIL(error, RT_ERROR_MEMORY,
                         "%s lacks %" PRIu64 " of %" PRIu64 " %s, which did not fit in memory%s",
                         path != NULL ? path : "the output", of->failed, of->done - of->gaps,
                         of->unit, advice);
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

rt_status receipt_parse(const void *text, size_t size, receipt *made, rt_error *error) {
    json_t *whole;
    rt_status status = account_parse(text, size, MOST_FOLDER_BYTES, &whole, &made->of, error);
    if (status == RT_OK) {
        status = file_facts_unpack(json_object_get(whole, "output"), &made->file, error);
    }
    json_decref(whole);
    return status;
}

char *receipt_name(const char *path) {
    char *real = realpath(path, NULL);
    if (real == NULL && (errno == ENOMEM || (real = path_followed(path, true)) == NULL)) {
        return NULL;
    }
    char *beside = path_format("%s" RECEIPT_SUFFIX, real);
    char *inside = path_format("%s/" RECEIPT_SUFFIX, real);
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

rt_status receipt_read(const char *path, receipt *made, bool *exists, rt_error *error) {
    *made = (receipt){.of.job = NULL};
    char *name = receipt_name(path);
    if (name == NULL) {
        return fail_path(path, "open", error);
    }
    buffer text = {0};
    /* A folder's may outlast it. */
    const size_t most =
        access(path, F_OK) == 0 && !path_is_folder(path) ? MOST_ACCOUNT_BYTES : MOST_FOLDER_BYTES;
    rt_status status = file_load(name, most, &text, exists, error);
    if (status == RT_OK && *exists &&
        (status = receipt_parse(text.data, text.size, made, error)) != RT_OK) {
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

rt_status receipt_write(const char *path, const account *of, file_facts file, rt_error *error) {
    if (file.is_assembled) {
        file.checksum = 0;
        RT_TRY(measure(path, &file.size, &(bool){false}, error));
        /* A folder may be shared, and its files have checksums of their own. */
        RT_TRY(of->part.count > 1 || !file_is_folder(&file)
                   ? take_checksum(path, &file.checksum, error)
                   : RT_OK);
    }
    RT_TRY(file_has_ids(&file)
               ? take_ids_checksum(path, &file.ids_checksum, &file.has_ids_checksum, error)
               : RT_OK);
    char *name = receipt_name(path);
    if (name == NULL) {
        return fail_path(path, "open", error);
    }
    json_t *whole = account_pack(of);
    buffer text = {
        .failed = json_object_set_new(whole, "output", file_facts_pack(&file)) != 0 ||
                  (of->writers != NULL && json_object_set(whole, "writers", of->writers) != 0)};
    buffer_add_json(&text, whole, JSON_INDENT(2));
    buffer_add(&text, "\n", 1);
    const rt_status status = file_replace(name, &text, path_mode(path), error);
    buffer_free(&text);
    free(name);
    return status;
}

rt_status receipt_remove(const char *path, rt_error *error) {
    char *name = receipt_name(path);
    if (name == NULL) {
        return fail_path(path, "open", error);
    }
    const rt_status status =
        unlink(name) == 0 || errno == ENOENT ? RT_OK : fail_path(name, "replace", error);
    free(name);
    return status;
}

rt_status receipt_fits(const char *path, const file_facts *file, bool reads, bool *fits,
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

rt_status receipt_fits_ids(const char *path, const file_facts *file, bool *fits, rt_error *error) {
    uint32_t found = 0;
    *fits = true;
    RT_TRY(file_has_ids(file) ? take_ids_checksum(path, &found, fits, error) : RT_OK);
    *fits = *fits && (!file->has_ids_checksum || found == file->ids_checksum);
    return RT_OK;
}
