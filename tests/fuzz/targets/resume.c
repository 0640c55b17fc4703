/* The state that --resume reads, and the record beside an output. */
#include "driver/identity.h"
#include "driver/provenance.h"
#include "fuzz.h"

#include <zlib.h>

/* What a run or a merge goes on to do with it */
static void use(job_info *found) {
    char text[DIFFERENCE_TEXT];
    REQUIRE(found->failed <= found->done && found->part.first + found->done <= found->part.total);
    REQUIRE(identity_difference(found->job, found->job, text) == NULL);
    identity_difference(found->job, found->paths, text);
    identity_difference(found->paths, found->job, text);
    json_t *joined = json_array();
    for (size_t i = 0; i < 2 * json_array_size(found->runs); i++) {
        REQUIRE(job_info_add_run(joined, json_array_get(found->runs, i / 2)));
    }
    json_decref(joined);
    REQUIRE(job_info_seconds(found) >= 0);

    buffer packed = {0};
    json_t *whole;
    job_info again;
    rt_error error;
    buffer_add_json(&packed, job_info_pack(found), JSON_COMPACT);
    /* Writing rounds the seconds, which may take them past their limit. */
    if (!packed.failed) {
        if (fuzz_accepts(
                job_info_parse(packed.data, packed.size, MOST_INFO_BYTES, &whole, &again, &error),
                &error)) {
            REQUIRE(again.done == found->done && again.part.index == found->part.index);
        }
        json_decref(whole);
        job_info_free(&again);
    }
    buffer_free(&packed);
    fuzz_was_valid = true;
}

static void read_state(const uint8_t *data, size_t size) {
    /* The checksum is made right, or no change would get past it. */
    uint8_t *copy = memcpy(malloc(size), data, size);
    const uint32_t checksum = (uint32_t)crc32_z(0, copy, size - sizeof checksum);
    memcpy(copy + size - sizeof checksum, &checksum, sizeof checksum);
    resume_state state;
    rt_error error;
    if (fuzz_accepts(resume_state_parse(copy, size, &state, &error), &error)) {
        for (size_t i = 0; i <= state.file_count; i++) {
            const rt_source part = i < state.file_count ? state.tails[i] : state.summary;
            REQUIRE((const uint8_t *)part.data + part.bytes <= copy + size - sizeof checksum);
        }
        use(&state.info);
    }
    job_info_free(&state.info);
    free(copy);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size >= sizeof(uint32_t)) {
        read_state(data, size);
    }
    provenance found;
    rt_error error;
    if (fuzz_accepts(provenance_parse(data, size, &found, &error), &error)) {
        use(&found.info);
    }
    job_info_free(&found.info);
    return 0;
}
