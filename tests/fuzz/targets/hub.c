/* A line of a reply's header from the Hub, and the same text as the variables of a node. */
#include "hub/http.h"
#include "visible.h"

#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *text = fuzz_string(data, size);
    static http_reply reply;
    reply = (http_reply){0};
    http_read_header(text, &reply);
    REQUIRE(reply.asked_seconds >= 0);

    static hub_settings settings;
    rt_error error;
    setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1", 1);
    setenv("HF_HUB_CACHE", text, 1);
    fuzz_accepts(hub_read_settings(&settings, &error), &error);

    const card_identity cards[] = {{0x10DE, 1, 2, "GPU-ab"}, {0x10DE, 1, 1, "GPU-ac"}};
    setenv("CUDA_VISIBLE_DEVICES", text, 1);
    const size_t visible = find_visible(cards, COUNT_OF(cards)).count;
    REQUIRE(visible <= COUNT_OF(cards));

    fuzz_was_valid = reply.asked_seconds > 0 || visible > 0 || strcmp(settings.cache, "1/1") == 0;
    free(text);
    return 0;
}
