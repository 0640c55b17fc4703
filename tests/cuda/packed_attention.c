/* Runs bf16 attention on CUDA, and then a product that changes nothing, for which the core narrows
 * attention's output.
 *
 *   packed-attention QUERIES KEYS HEADS GROUPS SIZE SEQUENCES [SETTING...] <inputs >output
 *
 * The inputs are the queries, each key followed by its value, and both lists of offsets. */
#include "support/rig.h"

#include <stdlib.h>

typedef struct problem {
    int64_t queries, keys, heads, groups, size, sequences;
    const float *query, *keys_and_values;
    const int32_t *offsets;
    const rt_stored *identity;
} problem;

static void *read_words(int64_t count) {
    void *words = kept(count, 4);
    assert_int_equal(fread(words, 4, (size_t)count, stdin), count);
    return words;
}

static rt_value build(trial *test, const void *context) {
    const problem *at = context;
    rt_graph *graph = test->graph;
    const rt_value both =
        given_floats(test, at->keys_and_values, RT_SHAPE(at->keys, 2 * at->groups, at->size));
    const rt_shape ends = RT_SHAPE(at->sequences + 1);
    rt_attention_inputs in = {.key = rt_slice(graph, both, 1, 0, at->groups)};
    in.value = rt_slice(graph, both, 1, at->groups, at->groups);
    in.query = given_floats(test, at->query, RT_SHAPE(at->queries, at->heads, at->size));
    in.query_offsets = given_offsets(test, at->offsets, ends);
    in.key_offsets = given_offsets(test, at->offsets + at->sequences + 1, ends);
    const rt_value mixed = rt_attention(graph, in, 0.25F, false, RT_PRECISION_BF16);
    return rt_linear(graph, rt_reshape(graph, mixed, RT_SHAPE(at->queries * at->heads, at->size)),
                     at->identity, (rt_epilogue){0});
}

int main(int count, char **arguments) {
    problem at = {0};
    int64_t *const sizes[] = {&at.queries, &at.keys, &at.heads,
                              &at.groups,  &at.size, &at.sequences};
    assert_true((size_t)count > COUNT(sizes));
    for (size_t i = 0; i < COUNT(sizes); i++) {
        *sizes[i] = strtol(arguments[i + 1], NULL, 10);
    }
    CHECK(rig_open(&shared, (const char *const *)arguments + 1 + COUNT(sizes)));
    const int64_t width = at.heads * at.size;
    at.query = read_words(at.queries * width);
    at.keys_and_values = read_words(2 * at.keys * at.groups * at.size);
    at.offsets = read_words(2 * (at.sequences + 1));

    float *ones = kept(at.size * at.size, sizeof *ones);
    for (int64_t i = 0; i < at.size; i++) {
        ones[i * at.size + i] = 1;
    }
    rt_store *store = kept_store();
    at.identity = rt_store_constant(store, ones, RT_SHAPE(at.size, at.size), RT_WEIGHT_LINEAR,
                                    RT_PRECISION_BF16);
    CHECK(rt_store_commit(store, &last_error));
    fwrite(trial_run(build, &at, at.queries * width), sizeof(float), (size_t)(at.queries * width),
           stdout);
    fputs(shared.notes, stderr);
    forget();
    rig_close(&shared);
    return 0;
}
