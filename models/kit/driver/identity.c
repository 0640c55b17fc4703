#include "driver/identity.h"

#include "driver/paths.h"
#include "driver/rules.h"
#include "formats/digest.h"
#include "formats/names.h"
#include "sha.h"

/* NULL if memory ran out. */
static json_t *json_of_text(const char *text) {
    buffer valid = {0};
    buffer_add_utf8(&valid, text);
    json_t *string =
        valid.failed ? NULL : json_stringn(valid.size > 0 ? valid.data : "", valid.size);
    buffer_free(&valid);
    return string;
}

static json_t *json_of_word(const char *words, int32_t index) {
    for (; index > 0; index--) {
        words += strcspn(words, "|") + 1;
    }
    return json_stringn(words, strcspn(words, "|"));
}

static json_t *json_of_long_text(const char *text) {
    digest sum;
    char hexadecimal[RT_DIGEST_TEXT];
    rt_error error;
    return digest_of(&(digest_part){text, strlen(text)}, 1, &sum, &error) == RT_OK
               ? json_pack("s+", "sha256:", digest_text(&sum, hexadecimal))
               : NULL;
}

static json_t *json_of_list(const rt_option *option, rt_setting setting) {
    json_t *items = json_array();
    bool is_fine = true;
    for (int32_t bit = 0; option->words != NULL && setting.integer >> bit != 0; bit++) {
        is_fine = is_fine && ((setting.integer >> bit & 1) == 0 ||
                              json_array_append_new(items, json_of_word(option->words, bit)) == 0);
    }
    for (int64_t number; option->words == NULL && rt_list_next(&setting.text, &number);) {
        is_fine = is_fine && json_array_append_new(items, json_integer(number)) == 0;
    }
    if (!is_fine) {
        json_decref(items);
    }
    return is_fine ? items : NULL;
}

/* By its meaning, so that 16e6 is 16000000. A number has the digits that it is written with. */
static json_t *json_of_setting(const rt_option *option, rt_setting setting) {
    enum { LONGEST_TEXT = 256 };
    if (setting.word >= 0) {
        return json_of_word(option->words, setting.word);
    }
    char digits[32];
    switch (option->type) {
    case RT_OPTION_FLAG:
        return json_boolean(setting.integer != 0);
    case RT_OPTION_INTEGER:
    case RT_OPTION_BYTES:
        return json_integer(setting.integer);
    case RT_OPTION_NUMBER:
        snprintf(digits, sizeof digits, "%.15g", setting.number);
        return json_real(strtod(digits, NULL));
    default:
        return strlen(setting.text) > LONGEST_TEXT ? json_of_long_text(setting.text)
               : option->type == RT_OPTION_LIST    ? json_of_list(option, setting)
                                                   : json_of_text(setting.text);
    }
}

static bool defines_result(const driver_task *task, const rt_option *option, rt_setting setting) {
    static const char *const keys[] = {"output", "shard",  "resume", "save_seconds",
                                       "batch",  "format", "strict", "seed"};
    bool defines =
        option != &rules_option || (!task->rules->are_first && task->rules->difference != NULL);
    for (size_t i = 0; i < sizeof keys / sizeof keys[0]; i++) {
        defines = defines && strcmp(option->key, keys[i]) != 0;
    }
    for (const rt_option *const *each = task->incidental; each != NULL && *each != NULL; each++) {
        defines = defines && *each != option;
    }
    for (const driver_file *file = task->files; file < task->files + DRIVER_MOST_FILES; file++) {
        defines = defines && (option->type != RT_OPTION_TEXT || file->path == NULL ||
                              strcmp(file->path, setting.text) != 0);
    }
    return defines;
}

const char *identity_piped_input(const driver_task *task) {
    for (const driver_input *each = task->inputs; each < task->inputs + DRIVER_MOST_INPUTS;
         each++) {
        if (each->path != NULL && each->digest == NULL && !path_is_regular(each->path)) {
            return input_name(each->path);
        }
    }
    return NULL;
}

const rt_records *identity_records(const rt_job *job, const driver_input *input) {
    const rt_option *option = input->name != NULL ? job_option(job, input->name) : NULL;
    return option != NULL ? rt_config_records(job->config, job->task->name, option) : NULL;
}

static rt_status digest_of_records(const rt_records *records, digest *sum, rt_error *error) {
    sha hash = sha256_start();
    for (const rt_field *field = records->fields; field < records->fields + records->field_count;
         field++) {
        const int64_t count = records->count * rt_shape_count(&field->shape);
        sha_add(&hash, field->name, strlen(field->name) + 1);
        sha_add(&hash, (const int64_t[]){field->type, count}, 2 * sizeof(int64_t));
        for (int64_t i = 0; field->type == RT_FIELD_TEXT && i < count; i++) {
            const char *text = ((const char *const *)field->data)[i];
            sha_add(&hash, text != NULL ? text : "", text != NULL ? strlen(text) + 1 : 1);
        }
        if (field->type != RT_FIELD_TEXT) {
            sha_add(&hash, field->data, (size_t)count * (field->type == RT_FIELD_F32 ? 4 : 8));
        }
    }
    return sha_finish(&hash, sum->bytes, NULL) ? RT_OK : RT_FAIL_MEMORY(error);
}

static rt_status add_input(const rt_job *job, const driver_input *input, job_info *info,
                           rt_error *error) {
    char text[RT_DIGEST_TEXT];
    const char *known = input->digest;
    const rt_records *records = identity_records(job, input);
    if (known == NULL && records == NULL && input->path == NULL) {
        return RT_OK;
    }
    if (known == NULL && (records != NULL || path_is_regular(input->path))) {
        digest sum;
        RT_TRY(records != NULL ? digest_of_records(records, &sum, error)
                               : digest_of_file(input->path, &sum, error));
        known = digest_text(&sum, text);
    }
    json_object_del(json_object_get(info->job, "settings"), input->name);
    return json_object_set_new(json_object_get(info->job, "input_sha256"), input->name,
                               known != NULL ? json_string(known) : json_null()) == 0 &&
                   (input->path == NULL ||
                    json_object_set_new(info->paths, input->name, json_of_text(input->path)) == 0)
               ? RT_OK
               : RT_FAIL_MEMORY(error);
}

void identity_stamp(const driver_task *task, struct stat stamps[DRIVER_MOST_INPUTS]) {
    for (size_t i = 0; i < DRIVER_MOST_INPUTS; i++) {
        const driver_input *input = &task->inputs[i];
        if (input->path == NULL || input->digest != NULL || !path_is_regular(input->path) ||
            stat(input->path, &stamps[i]) != 0) {
            stamps[i] = (struct stat){.st_ino = 0};
        }
    }
}

/* A file that is removed, or whose name another takes, is still read as it was. */
rt_status identity_check_inputs(const driver_task *task, const job_info *info,
                                struct stat stamps[DRIVER_MOST_INPUTS], rt_error *error) {
    struct stat now[DRIVER_MOST_INPUTS];
    identity_stamp(task, now);
    for (size_t i = 0; i < DRIVER_MOST_INPUTS; i++) {
        if (now[i].st_ino == 0 || now[i].st_ino != stamps[i].st_ino ||
            (now[i].st_size == stamps[i].st_size &&
             now[i].st_mtim.tv_sec == stamps[i].st_mtim.tv_sec &&
             now[i].st_mtim.tv_nsec == stamps[i].st_mtim.tv_nsec)) {
            continue;
        }
        const driver_input *input = &task->inputs[i];
        const char *known = json_string_value(
            json_object_get(json_object_get(info->job, "input_sha256"), input->name));
        digest sum;
        char text[RT_DIGEST_TEXT];
        RT_TRY(digest_of_file(input->path, &sum, error));
        if (known == NULL || strcmp(known, digest_text(&sum, text)) != 0) {
            return RT_FAIL(error, RT_ERROR_IO, "%s: it changed while it was being read",
                           input->path);
        }
        stamps[i] = now[i];
    }
    return RT_OK;
}

/* One that is not set is left out, so that a later rt can add such an option. */
static rt_status add_settings(const driver_task *task, const rt_job *job, json_t *settings,
                              rt_error *error) {
    for (const rt_option *const *each = job->task->options; *each != NULL; each++) {
        const rt_setting setting = rt_config_get(job->config, task->name, *each);
        if (setting.text != NULL && defines_result(task, *each, setting) &&
            json_object_set_new(settings, (*each)->key, json_of_setting(*each, setting)) != 0) {
            return RT_FAIL_MEMORY(error);
        }
    }
    return RT_OK;
}

/* Version 0.1.0 did not record it, so a job that lacks it matches any. */
static const char extras_key[] = "model_extras_sha256";

/* Only a model that version 0.1.0 computed wrongly has it. */
static const char correction_key[] = "model_correction";

/* It defines no result, and says only which of that version's results cannot be kept. */
static const char misreading_key[] = "input_correction";

static bool add_misreading(json_t *job, misreading given) {
    return given.fault == NULL ||
           json_object_set_new(job, misreading_key,
                               json_pack("{s:s, s:I, s:I}", "fault", given.fault, "first",
                                         (json_int_t)given.first, "end", (json_int_t)given.end)) ==
               0;
}

rt_status identity_make(const driver_task *task, const rt_job *job, job_info *info, json_t **run,
                        rt_error *error) {
    rt_provenance from = {.size = sizeof from};
    RT_TRY(rt_job_provenance(job, &from, error));
    snprintf(info->version, sizeof info->version, "%s", from.version);
    info->job = json_pack(
        "{s:s, s:s, s:s, s:s, s:s, s:s, s:o, s:{}, s:{}}", "task", task->name, "family",
        from.family, "model_sha256", from.weights_digest, "model_config_sha256", from.config_digest,
        "precision", from.wanted_precision, "cache_precision", from.wanted_cache_precision, "seed",
        task->seed != NULL ? json_integer((json_int_t)*task->seed) : json_null(), "input_sha256",
        "settings");
    info->paths = json_pack("{s:o}", "model", json_of_text(from.model_path));
    *run = json_pack("{s:s, s:s, s:o, s:s, s:s, s:i, s:f}", "rt_version", from.version, "backend",
                     from.backend, "device", json_of_text(from.device), "precision", from.precision,
                     "cache_precision", from.cache_precision, "records", 0, "seconds", 0.0);
    if (info->job == NULL || info->paths == NULL || *run == NULL ||
        !add_misreading(info->job, task->misread) ||
        (from.extras_digest[0] != '\0' &&
         json_object_set_new(info->job, extras_key, json_string(from.extras_digest)) != 0) ||
        (from.correction[0] != '\0' &&
         json_object_set_new(info->job, correction_key, json_string(from.correction)) != 0)) {
        return RT_FAIL_MEMORY(error);
    }
    RT_TRY(add_settings(task, job, json_object_get(info->job, "settings"), error));
    for (const driver_input *each = task->inputs; each < task->inputs + DRIVER_MOST_INPUTS;
         each++) {
        RT_TRY(add_input(job, each, info, error));
    }
    return RT_OK;
}

/* The first key whose value is not the same in both objects, or NULL. */
static const char *differing_key(json_t *ours, json_t *other) {
    const char *key;
    json_t *value;
    json_object_foreach (ours, key, value) {
        const json_t *counterpart = json_object_get(other, key);
        if (!json_equal(value, counterpart) && strcmp(key, misreading_key) != 0 &&
            (counterpart != NULL || strcmp(key, extras_key) != 0)) {
            return key;
        }
    }
    json_object_foreach (other, key, value) {
        if (json_object_get(ours, key) == NULL && strcmp(key, extras_key) != 0 &&
            strcmp(key, misreading_key) != 0) {
            return key;
        }
    }
    return NULL;
}

enum { VALUE_TEXT = 128 };

static const char *value_text(const json_t *value, char text[VALUE_TEXT]) {
    if (value == NULL || json_is_null(value)) {
        return "unset";
    }
    if (json_is_string(value)) {
        return json_string_value(value);
    }
    const size_t size = json_dumpb(value, text, VALUE_TEXT - 1,
                                   JSON_ENCODE_ANY | JSON_COMPACT | JSON_REAL_PRECISION(15));
    text[size < VALUE_TEXT ? size : 0] = '\0';
    return size < VALUE_TEXT ? text : "a long list";
}

bool identity_knows_misreading(const json_t *job) {
    return json_object_get(job, misreading_key) != NULL;
}

const char *identity_misreading(const json_t *ours, const job_info *other,
                                char text[DIFFERENCE_TEXT]) {
    const json_t *noted = json_object_get(ours, misreading_key);
    const uint64_t first = (uint64_t)json_integer_value(json_object_get(noted, "first"));
    const uint64_t end = (uint64_t)json_integer_value(json_object_get(noted, "end"));
    if (json_object_get(other->job, extras_key) != NULL || identity_knows_misreading(other->job) ||
        other->done == 0 || other->part.first >= end || other->part.first + other->done <= first) {
        return NULL;
    }
    snprintf(text, DIFFERENCE_TEXT, "rt 0.1.0 %.200s, so that work must be done again",
             value_text(json_object_get(noted, "fault"), (char[VALUE_TEXT]){""}));
    return text;
}

rt_status identity_mark_checked(const json_t *ours, job_info *other, rt_error *error) {
    json_t *noted = json_object_get(ours, misreading_key);
    return noted == NULL || json_object_set(other->job, misreading_key, noted) == 0
               ? RT_OK
               : RT_FAIL_MEMORY(error);
}

const char *identity_difference(json_t *ours, json_t *other, char text[DIFFERENCE_TEXT]) {
    const char *key = differing_key(ours, other);
    if (key == NULL) {
        return NULL;
    }
    const json_t *faults[] = {json_object_get(ours, key), json_object_get(other, key)};
    const json_t *older = faults[0] == NULL ? ours : other;
    if (strcmp(key, correction_key) == 0 && json_object_get(older, extras_key) == NULL) {
        snprintf(text, DIFFERENCE_TEXT,
                 "rt 0.1.0 ran this model wrongly, as it %.200s, so that work must be done again",
                 value_text(faults[faults[0] == NULL], (char[VALUE_TEXT]){""}));
        return text;
    }
    if (strcmp(key, extras_key) == 0) {
        return "its model has another vocabulary, contact head or file of settings";
    }
    if (strncmp(key, "model", strlen("model")) == 0) {
        return strcmp(key, "model_sha256") == 0 ? "its model has other weights"
                                                : "its model has another configuration";
    }
    const bool is_input = strcmp(key, "input_sha256") == 0;
    ours = json_object_get(ours, key);
    other = json_object_get(other, key);
    const char *inner = differing_key(ours, other);
    if (inner != NULL) {
        key = inner;
        ours = json_object_get(ours, key);
        other = json_object_get(other, key);
    }
    if (strcmp(key, rules_option.key) == 0) {
        return ours == NULL
                   ? "it goes by today's rules and not by rt 0.1.0's, which --rules 1 gives"
                   : "it goes by the rules of rt 0.1.0, which --rules 1 gives";
    }
    char values[2][VALUE_TEXT];
    if (is_input) {
        snprintf(text, DIFFERENCE_TEXT, "its '%.100s' has other contents", key);
    } else {
        snprintf(text, DIFFERENCE_TEXT, "its %.100s is %.100s, not %.100s", key,
                 value_text(other, values[0]), value_text(ours, values[1]));
    }
    return text;
}
