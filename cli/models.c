/* rt models. The table is printed from the JSON, so the two cannot disagree. */
#include "cli.h"

enum { NAME, SIZE, CACHED, TASKS, LICENCE, COLUMNS };
enum { CELL_TEXT = 256 };

typedef struct row {
    char cells[COLUMNS][CELL_TEXT];
} row;

static const row header = {{"--model", "Parameters", "Cached", "Tasks", "Licence of the weights"}};

static const char *text_or(const json_t *model, const char *key, const char *otherwise) {
    const char *text = json_string_value(json_object_get(model, key));
    return text != NULL ? text : otherwise;
}

static row row_of(const json_t *model) {
    row line = {{"", "-"}};
    snprintf(line.cells[NAME], CELL_TEXT, "%s", text_or(model, "name", "(the bundled demo)"));
    const double parameters = json_number_value(json_object_get(model, "parameters"));
    if (parameters > 0) {
        const bool has_billions = parameters >= 1e9;
        snprintf(line.cells[SIZE], CELL_TEXT, "%.3g%s", parameters / (has_billions ? 1e9 : 1e6),
                 has_billions ? "B" : "M");
    }
    const json_t *cached = json_object_get(model, "cached");
    snprintf(line.cells[CACHED], CELL_TEXT, "%s",
             json_is_null(cached)   ? "built in"
             : json_is_true(cached) ? "yes"
                                    : "no");
    const json_t *tasks = json_object_get(model, "tasks");
    for (size_t i = 0; i < json_array_size(tasks); i++) {
        const size_t used = strlen(line.cells[TASKS]);
        snprintf(line.cells[TASKS] + used, CELL_TEXT - used, "%s%s", i > 0 ? " " : "",
                 json_string_value(json_array_get(tasks, i)));
    }
    snprintf(line.cells[LICENCE], CELL_TEXT, "%s", text_or(model, "licence", "-"));
    return line;
}

static void print_line(const row *line, const int widths[LICENCE]) {
    for (int column = 0; column < LICENCE; column++) {
        printf("  %-*s", widths[column], line->cells[column]);
    }
    printf("  %s\n", line->cells[LICENCE]);
}

static void print_table(const json_t *models) {
    int widths[LICENCE] = {0};
    for (size_t i = 0; i <= json_array_size(models); i++) {
        const row line = i > 0 ? row_of(json_array_get(models, i - 1)) : header;
        for (int column = 0; column < LICENCE; column++) {
            const int width = (int)strlen(line.cells[column]);
            widths[column] = width > widths[column] ? width : widths[column];
        }
    }
    print_line(&header, widths);
    const char *family = "";
    for (size_t i = 0; i < json_array_size(models); i++) {
        const json_t *model = json_array_get(models, i);
        if (strcmp(family, text_or(model, "family", "")) != 0) {
            family = text_or(model, "family", "");
            printf("%s: %s\n", family, text_or(model, "family_summary", ""));
        }
        const row line = row_of(model);
        print_line(&line, widths);
    }
    puts("\nA model is downloaded on its first use, or by 'rt pull'. Check its licence on its own "
         "page.\nOther sizes and fine-tunes load too. A random: model is untrained, for 'rt train' "
         "to start from.");
}

static rt_status run(const request *asked, rt_error *error) {
    char *text;
    RT_TRY(rt_runtime_models(asked->runtime, &text, error));
    json_t *list = json_loads(text, 0, NULL);
    free(text);
    if (list == NULL || asked->as_json) {
        return print_json(list, error);
    }
    print_table(json_object_get(list, "models"));
    json_decref(list);
    return RT_OK;
}

const core_command models_command = {
    "models",      "models",  "", "list the models, with their tasks, sizes and licences",
    TAKES_NOTHING, .run = run};
