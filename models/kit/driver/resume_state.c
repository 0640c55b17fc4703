#include "driver/resume_state.h"

#include "driver/compressor.h"
#include "driver/paths.h"

#include <endian.h>
#include <zlib.h>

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

static rt_status unpack(json_t *whole, rt_source left, resume_state *made, rt_error *error) {
    json_t *files = json_object_get(whole, "outputs");
    made->is_complete = json_is_true(json_object_get(whole, "complete"));
    made->of.choices = json_incref(json_object_get(whole, "kernels"));
    made->text_bytes = (uint64_t)json_integer_value(json_object_get(whole, "text_bytes"));
    made->file_count = json_array_size(files);
    bool fits = made->file_count > 0 && made->file_count <= DRIVER_MOST_FILES;
    for (size_t i = 0; fits && i < made->file_count; i++) {
        json_t *file = json_array_get(files, i);
        RT_TRY(file_facts_unpack(file, &made->files[i], error));
        fits = take_bytes(json_object_get(file, "tail_bytes"), COMPRESSOR_BLOCK - 1, &left,
                          &made->tails[i]);
    }
    return fits &&
                   take_bytes(json_object_get(whole, "summary_bytes"), SIZE_MAX, &left,
                              &made->summary) &&
                   left.bytes == sizeof(uint32_t)
               ? RT_OK
               : RT_FAIL(error, RT_ERROR_INPUT, "it is damaged: its parts do not fill it");
}

rt_status resume_state_parse(const void *data, size_t size, resume_state *made, rt_error *error) {
    *made = (resume_state){.file_count = 0};
    const char *end = size > 0 ? memchr(data, '\n', size) : NULL;
    if (end == NULL) {
        return RT_FAIL(error, RT_ERROR_INPUT, "it is damaged: it has no first line");
    }
    const size_t line = (size_t)(end + 1 - (const char *)data);
    json_t *whole;
    rt_status status = account_parse(data, line, MOST_ACCOUNT_BYTES, &whole, &made->of, error);
    if (status == RT_OK) {
        status = unpack(whole, (rt_source){end + 1, size - line}, made, error);
    }
    json_decref(whole);
    RT_TRY(status);
    const uint32_t right = checksum_of(data, size - sizeof right);
    return memcmp((const char *)data + size - sizeof right, &right, sizeof right) == 0
               ? RT_OK
               : RT_FAIL(error, RT_ERROR_INPUT, "it is damaged: its checksum is wrong");
}

rt_status resume_state_read(const char *path, buffer *content, resume_state *made, bool *exists,
                            rt_error *error) {
    *made = (resume_state){.file_count = 0};
    RT_TRY(file_load(path, MOST_STATE_BYTES, content, exists, error));
    const rt_status status =
        *exists ? resume_state_parse(content->data, content->size, made, error) : RT_OK;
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
    json_t *whole = account_pack(&from->of);
    bool is_fine =
        json_object_set_new(whole, "complete", json_boolean(from->is_complete)) == 0 &&
        (from->of.choices == NULL || json_object_set(whole, "kernels", from->of.choices) == 0) &&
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
