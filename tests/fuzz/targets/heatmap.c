/* The data that a heat map holds for rt merge. The input is those, before they are in hexadecimal.
 */
#include "tokens/heatmap.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    buffer text = {0};
    buffer_print(&text, "<metadata id='rt-heatmap-1'>");
    for (size_t i = 0; i < size; i++) {
        buffer_print(&text, "%02x", data[i]);
    }
    const char *path = fuzz_file((const uint8_t *)text.data, text.size);
    rt_error error;
    text.size = 0;
    fuzz_was_valid =
        fuzz_accepts(heatmap_combine((const char *[]){path, path}, 2, &text, &error), &error);
    buffer_free(&text);
    return 0;
}
