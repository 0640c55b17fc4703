#include "fuzz.h"
#include "tokens/token_ids.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const char *path = fuzz_file(data, size);
    token_ids all = {NULL};
    rt_error error;
    const int first = size > 0 ? data[0] : 0;
    const rt_status status = first == '{'    ? token_ids_add_json(&all, path, &error)
                             : first == '\n' ? token_ids_add_pieces(&all, path, &error)
                                             : token_ids_add_lines(&all, path, &error);
    fuzz_was_valid = fuzz_accepts(status, &error);
    const char *token;
    const json_t *id;
    json_object_foreach (all.by_name, token, id) {
        REQUIRE(token[0] != '\0' && json_is_integer(id) && json_integer_value(id) >= 0);
    }
    json_decref(all.by_name);
    return 0;
}
