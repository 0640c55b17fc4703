/* Records from memory in, and fields out, through the interface for programs. */
#include "formats/buffer.h"
#include "support/rig.h"

#include <unistd.h>

#define MODEL "tests/data/protein-tiny/esm2-hub"

/* What the callback was given */
typedef struct received {
    const char *name; /* of the field to keep */
    rt_field field;   /* as it was in the last run */
    buffer values, origins;
    int64_t runs, rows;
    bool refuses;
} received;

static rt_status take(void *context, const rt_records *records, rt_error *error) {
    received *to = context;
    const rt_field *field = rt_records_field(records, to->name);
    assert_non_null(field);
    to->field = *field;
    const size_t count = (size_t)(records->count * rt_shape_count(&field->shape));
    for (size_t i = 0; field->type == RT_FIELD_TEXT && i < count; i++) {
        buffer_print(&to->values, "%s|", ((const char *const *)field->data)[i]);
    }
    if (field->type != RT_FIELD_TEXT && count > 0) {
        buffer_add(&to->values, field->data, count * (field->type == RT_FIELD_F32 ? 4 : 8));
    }
    for (int64_t i = 0; records->origins != NULL && i < records->count; i++) {
        buffer_print(&to->origins, "%d|", (int)records->origins[i]);
    }
    to->runs++;
    to->rows += records->count;
    return to->refuses ? RT_FAIL(error, RT_ERROR_IO, "no room") : RT_OK;
}

static void free_received(received *kept) {
    buffer_free(&kept->values);
    buffer_free(&kept->origins);
}

static rt_status run(const char *task, const char *key, const rt_records *input,
                     const char *const *settings, const rt_observer *observer) {
    rt_model *model;
    CHECK(rt_model_load(shared.runtime, MODEL, task, &model, &last_error));
    rt_config *options = config_of(settings);
    CHECK(rt_config_set_records(options, task, key, input, &last_error));
    const rt_status status = rt_model_run(model, task, options, observer, NULL, &last_error);
    rt_config_destroy(options);
    rt_model_close(model);
    return status;
}

static rt_status embed_with(const char *last, const char *const *settings,
                            const rt_observer *observer) {
    const char *const sequences[] = {"MKTAYIAK", "", "MEEPQ", last};
    const rt_field field = {"sequence", RT_FIELD_TEXT, .data = sequences};
    const rt_records input = {sizeof input, COUNT(sequences), &field, 1, NULL};
    return run("embed", "input", &input, settings, observer);
}

static rt_status embed(const char *const *settings, received *to) {
    return embed_with("MW", settings,
                      &(rt_observer){sizeof(rt_observer), .context = to, .results = take});
}

static void the_fields_have_the_numbers_of_the_text_and_name_their_records(void **state) {
    (void)state;
    received found = {.name = "mean"};
    CHECK(embed(SETTINGS("embed.layers=0,-1"), &found));
    assert_string_equal(found.origins.data, "0|2|3|");
    assert_int_equal(found.field.shape.extent[0], 2);
    buffer expected = {0};
    const float *values = (const float *)(void *)found.values.data;
    for (int32_t row = 0; row < 3; row++) {
        buffer_print(&expected, "%d", row + (row > 0));
        for (int64_t i = 0; i < rt_shape_count(&found.field.shape); i++) {
            buffer_print(&expected, "\t%.9g", (double)*values++);
        }
        buffer_add(&expected, "\n", 1);
    }
    buffer text = {0};
    CHECK(embed_with("MW", SETTINGS("embed.layers=0,-1"),
                     &(rt_observer){sizeof(rt_observer), .context = &text, .write = collect}));
    assert_int_equal(text.size, expected.size);
    assert_memory_equal(text.data, expected.data, text.size);
    buffer_free(&text);
    buffer_free(&expected);
    free_received(&found);
}

static void a_run_ends_where_a_shape_changes(void **state) {
    (void)state;
    received found = {.name = "per_tok"};
    CHECK(embed(SETTINGS("embed.include=mean,per_tok"), &found));
    assert_int_equal(found.runs, 3);
    assert_int_equal(found.field.shape.extent[1], strlen("MW"));
    assert_int_equal(found.values.size,
                     (8 + 5 + 2) * (size_t)found.field.shape.extent[2] * sizeof(float));
    free_received(&found);
}

static void a_shard_with_no_rows_still_gives_the_fields(void **state) {
    (void)state;
    received found = {.name = "layers"};
    CHECK(embed(SETTINGS("embed.shard=0/100"), &found));
    assert_int_equal(found.runs, 1);
    assert_int_equal(found.rows, 0);
    assert_int_equal(found.field.type, RT_FIELD_I64);
}

static void a_failure_of_the_callback_ends_the_task(void **state) {
    (void)state;
    received found = {.name = "id", .refuses = true};
    CHECK_FAILS(embed(SETTINGS("embed.include=per_tok"), &found), RT_ERROR_IO, "no room");
    assert_string_equal(found.values.data, "0|");
    free_received(&found);
}

static void a_table_comes_back_cell_by_cell_in_long_runs(void **state) {
    (void)state;
    enum { ROWS = 5000 };
    static const char *mutants[ROWS];
    static const char *notes[ROWS];
    buffer expected = {0};
    for (size_t i = 0; i < ROWS; i++) {
        mutants[i] = "M1A";
        notes[i] = (const char *const[]){"a,\"b\"", "=1", "", "two\nlines"}[i % 4];
        buffer_print(&expected, "%s|", notes[i]);
    }
    const rt_field fields[] = {{"mutant", RT_FIELD_TEXT, .data = mutants},
                               {"my, note", RT_FIELD_TEXT, .data = notes}};
    received found = {.name = "my, note"};
    CHECK(run("score", "mutants", &(rt_records){sizeof(rt_records), ROWS, fields, 2, NULL},
              SETTINGS("score.sequence=MKTAY"),
              &(rt_observer){sizeof(rt_observer), .context = &found, .results = take}));
    assert_string_equal(found.values.data, expected.data);
    assert_true(found.runs < ROWS / 100);
    buffer_free(&expected);
    free_received(&found);
}

static void the_least_whole_number_is_no_value(void **state) {
    (void)state;
    const rt_field fields[] = {
        {"mutant", RT_FIELD_TEXT, .data = (const char *const[]){"M1A", "K2A"}},
        {"count", RT_FIELD_I64, .data = (const int64_t[]){INT64_MIN, -3}}};
    received found = {.name = "count"};
    CHECK(run("score", "mutants", &(rt_records){sizeof(rt_records), 2, fields, 2, NULL},
              SETTINGS("score.sequence=MKTAY"),
              &(rt_observer){sizeof(rt_observer), .context = &found, .results = take}));
    assert_string_equal(found.values.data, "NA|-3|");
    free_received(&found);
}

static void a_file_made_from_records_belongs_to_their_contents(void **state) {
    (void)state;
    char folder[] = P_tmpdir "/rt-records-XXXXXX";
    assert_non_null(mkdtemp(folder));
    char output[128];
    snprintf(output, sizeof output, "embed.output=%s/x.h5", folder);
    const char *const *settings = SETTINGS(output, "embed.shard=1/2", "embed.resume=true");
    CHECK(embed_with("MW", settings, NULL));
    CHECK(embed_with("MW", settings, NULL));
    assert_non_null(strstr(shared.notes, "it is finished already"));
    CHECK_FAILS(embed_with("MA", settings, NULL), RT_ERROR_INPUT, "'input' has other contents");
    for (size_t i = 0; i < 2; i++) {
        snprintf(output, sizeof output, "%s/x.h5%s", folder, i > 0 ? ".rt.json" : "");
        assert_int_equal(unlink(output), 0);
    }
    assert_int_equal(rmdir(folder), 0);
}

int main(int count, char **arguments) {
    (void)count;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_fields_have_the_numbers_of_the_text_and_name_their_records),
        cmocka_unit_test(a_run_ends_where_a_shape_changes),
        cmocka_unit_test(a_shard_with_no_rows_still_gives_the_fields),
        cmocka_unit_test(a_failure_of_the_callback_ends_the_task),
        cmocka_unit_test(a_table_comes_back_cell_by_cell_in_long_runs),
        cmocka_unit_test(the_least_whole_number_is_no_value),
        cmocka_unit_test(a_file_made_from_records_belongs_to_their_contents),
    };
    return rig_main(arguments, tests, COUNT(tests));
}
