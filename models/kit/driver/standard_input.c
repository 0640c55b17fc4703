#include "driver/standard_input.h"

#include "formats/names.h"

#include <inttypes.h>

int64_t standard_count(const rt_device *device, int64_t few) {
    return rt_device_queue_depth(device) > 0 ? 64 * few : few;
}

uint64_t standard_draw(uint64_t stream, uint64_t place, uint64_t limit) {
    return hash_of((const uint64_t[]){stream, place}, 2 * sizeof(uint64_t)) % limit;
}

void standard_letters_add(buffer *text, const char *letters, uint64_t stream, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        buffer_add(text, &letters[standard_draw(stream, (uint64_t)i, strlen(letters))], 1);
    }
}

rt_status standard_give(const rt_benchmark_input *to, const char *key, bool as_file, buffer *text,
                        rt_error *error) {
    buffer_add(text, "", 1);
    const rt_status status =
        text->failed ? RT_FAIL_MEMORY(error) : to->give(to, key, as_file, text->data, error);
    buffer_free(text);
    return status;
}

rt_status standard_give_number(const rt_benchmark_input *to, const char *key, int64_t number,
                               rt_error *error) {
    char text[32];
    snprintf(text, sizeof text, "%" PRId64, number);
    return to->give(to, key, false, text, error);
}

rt_status standard_give_dna(const rt_benchmark_input *to, const char *key, int64_t records,
                            int64_t length, rt_error *error) {
    buffer text = {0};
    for (int64_t i = 0; i < records; i++) {
        buffer_print(&text, ">%" PRId64 "\n", i + 1);
        standard_letters_add(&text, "ACGT", (uint64_t)i, length);
        buffer_add(&text, "\n", 1);
    }
    return standard_give(to, key, true, &text, error);
}

rt_status standard_give_tokens(const rt_benchmark_input *to, int64_t count, int64_t vocabulary,
                               rt_error *error) {
    buffer text = {0};
    for (int64_t i = 0; i < count; i++) {
        buffer_print(&text, "%s%" PRIu64, i > 0 ? "," : "",
                     standard_draw(0, (uint64_t)i, (uint64_t)vocabulary));
    }
    return standard_give(to, "tokens", false, &text, error);
}
