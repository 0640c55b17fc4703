/* A backend's choices of kernels, which must be listed as they were adopted. */
#include "common/choices.h"

#include "fuzz.h"

static choices opened(void) {
    choices made;
    choices_open(&made, "fuzz", "a card", (rt_setting){.word = 1});
    return made;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static char lists[2][1 << 16];
    choices both[] = {opened(), opened()};
    char *text = fuzz_string(data, size);
    for (size_t i = 0; i < 2; i++) {
        choices_adopt(&both[i], i == 0 ? text : lists[0]);
        choices_list(&both[i], lists[i], i == 0 ? 1 + 7 * size % sizeof lists[i] : sizeof lists[i]);
    }
    REQUIRE(strcmp(lists[0], lists[1]) == 0);
    fuzz_was_valid = both[0].count > 0 && text[strlen(text) - 1] == '\n';
    choices_close(&both[0]);
    choices_close(&both[1]);
    free(text);
    return 0;
}
