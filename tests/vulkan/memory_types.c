/* Lavapipe has one type of memory, so the choice is tested on tables like those of real GPUs. */
#include "backend.h"

#include <setjmp.h>

#include <cmocka.h>

enum { LOCAL = 1, MAPPED = 2 | 4, UNFLUSHED = 2, CACHED = 8 };

static void each_kind_of_gpu_gets_its_own_memory_and_cached_staging(void **state) {
    (void)state;
    static const struct {
        VkMemoryPropertyFlags types[5];
        uint32_t allowed;
        int32_t for_device, for_host;
    } cases[] = {
        {{0, LOCAL, MAPPED, MAPPED | CACHED, LOCAL | MAPPED}, ~0U, 1, 3}, /* discrete */
        {{0, LOCAL, MAPPED, MAPPED | CACHED, LOCAL | MAPPED}, 0x15, 4, 2},
        {{LOCAL, LOCAL | MAPPED, LOCAL | MAPPED | CACHED}, ~0U, 0, 2}, /* integrated */
        {{LOCAL | MAPPED, LOCAL | UNFLUSHED | CACHED}, ~0U, 0, 0},
        {{LOCAL | MAPPED, LOCAL, MAPPED}, ~0U, 1, 2},
    };
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        card device = {.memory.memoryTypeCount = 5};
        for (size_t type = 0; type < 5; type++) {
            device.memory.memoryTypes[type].propertyFlags = cases[i].types[type];
        }
        assert_int_equal(choose_memory(&device, cases[i].allowed, false), cases[i].for_device);
        assert_int_equal(choose_memory(&device, cases[i].allowed, true), cases[i].for_host);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_kind_of_gpu_gets_its_own_memory_and_cached_staging),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
