#include "results.h"

#include "driver/endings.h"
#include "driver/named_files.h"
#include "formats/names.h"
#include "model.h"
#include "structures/distance_map.h"
#include "structures/labels.h"
#include "structures/pdb.h"

#define TABLE "submission.csv"

const rt_option results_option =
    RT_OPTION("format", .type = RT_OPTION_WORD, .words = "folder|csv|tsv|pdb",
              .help = "without it, the name of the output decides");

result_format results_format(const rt_job *job, const char *output) {
    const rt_setting asked = rt_config_get(job->config, "fold", &results_option);
    if (asked.given) {
        return (result_format)asked.word;
    }
    const bool is_stream = output == NULL || strcmp(output, "-") == 0 || spool_is_direct(output);
    return endings_promise(output, "tsv")                ? FORMAT_TSV
           : endings_promise(output, "pdb")              ? FORMAT_PDB
           : is_stream || endings_promise(output, "csv") ? FORMAT_CSV
                                                         : FORMAT_FOLDER;
}

driver_file results_file(result_format format) {
    static const char *const names[] = {
        [FORMAT_CSV] = "csv", [FORMAT_TSV] = "tsv", [FORMAT_PDB] = "pdb"};
    static const char *const endings[] = {".pdb", ".svg", NULL};
    return format == FORMAT_FOLDER ? named_files(TABLE, endings)
                                   : (driver_file){.format = names[format]};
}

const char *results_header(result_format format) {
    static const char wide[] =
        "id\tresid\tresname\tx\ty\tz\tconfidence\tsin_1\tcos_1\tsin_2\tcos_2\tsin_3\tcos_3\t"
        "sin_4\tcos_4\tsin_5\tcos_5\tsin_6\tcos_6\tsin_7\tcos_7\n";
    return format == FORMAT_PDB ? NULL : format == FORMAT_TSV ? wide : labels_header;
}

static void write_rows(const result *given, buffer *text) {
    for (int64_t i = 0; i < given->chain.length; i++) {
        const float *at = given->points[i].at;
        buffer_add_cell(text, given->chain.id.data);
        buffer_print(text, "\t%d\t%c\t%.9g\t%.9g\t%.9g\t%.9g", (int)i + 1,
                     given->chain.letters.data[i], (double)at[0], (double)at[1], (double)at[2],
                     (double)given->confidences[i]);
        for (int32_t k = 0; k < 2 * ANGLE_COUNT; k++) {
            buffer_print(text, "\t%.9g", (double)given->angles[i * 2 * ANGLE_COUNT + k]);
        }
        buffer_add(text, "\n", 1);
    }
}

/* With no id, `ending` is the whole name. It frees the contents. */
static void add_file(buffer *text, const char *id, const char *ending, buffer *contents) {
    buffer name = {0};
    if (id != NULL) {
        buffer_add_key(&name, id);
    }
    buffer_add(&name, ending, strlen(ending) + 1);
    text->failed = text->failed || name.failed || contents->failed;
    if (!text->failed) {
        named_files_add(text, name.data, contents->data, contents->size);
    }
    buffer_free(&name);
    buffer_free(contents);
}

void results_write(result_format format, const result *given, buffer *text) {
    const char *id = given->chain.id.data;
    const char *letters = given->chain.letters.data;
    if (format == FORMAT_TSV) {
        write_rows(given, text);
    } else if (format == FORMAT_CSV) {
        labels_write(text, id, letters, given->points);
    } else if (format == FORMAT_PDB) {
        pdb_write(text, id, letters, given->points, given->confidences, given->is_random);
    } else {
        buffer contents = {0};
        pdb_write(&contents, id, letters, given->points, given->confidences, given->is_random);
        add_file(text, id, ".pdb", &contents);
        distance_map_draw(&contents, id, given->points, given->chain.length);
        add_file(text, id, ".svg", &contents);
        labels_write(&contents, id, letters, given->points);
        add_file(text, NULL, TABLE, &contents);
    }
}
