/* One .npy array of [rows, width], or [rows, layers, width], and a list with a line for each row.
 */
#include "embeddings/assembly.h"
#include "formats/names.h"

#include <inttypes.h>
#include <strings.h>

char *numpy_ids_name(const char *path) {
    const char *suffix = strrchr(path, '.');
    const size_t stem =
        suffix != NULL && strcasecmp(suffix, ".npy") == 0 ? (size_t)(suffix - path) : strlen(path);
    char *name;
    return asprintf(&name, "%.*s.ids.txt", (int)stem, path) >= 0 ? name : NULL;
}

/* Version 1.0: a mark, the length of what follows, and a dictionary padded with blanks. */
static void write_header(const embeddings *all, FILE *array) {
    enum { SIZE = 128, LEAD = 10 };
    char layers[16] = "";
    if (all->layer_count > 1) {
        snprintf(layers, sizeof layers, "%d, ", all->layer_count);
    }
    char fields[SIZE];
    snprintf(fields, sizeof fields,
             "{'descr': '<f4', 'fortran_order': False, 'shape': (%" PRIu64 ", %s%" PRId64 "), }",
             all->rows, layers, all->width);
    fprintf(array, "\x93NUMPY%c%c%c%c%-*s\n", 1, 0, SIZE - LEAD, 0, SIZE - LEAD - 1, fields);
}

static void write_record(const embeddings *all, const embedding *record, FILE *array,
                         buffer *lines) {
    const bool by_token = has_kind(all, KIND_PER_TOKEN);
    const int64_t rows = by_token ? record->length : 1;
    for (int64_t row = 0; row < rows; row++) {
        for (int64_t layer = 0; layer < all->layer_count; layer++) {
            fwrite(record->values + (layer * rows + row) * all->width, sizeof(float),
                   (size_t)all->width, array);
        }
        buffer_add_cell(lines, record->id);
        if (by_token) {
            buffer_print(lines, "\t%" PRId64, row + 1);
        }
        buffer_add(lines, "\n", 1);
    }
}

static rt_status write_both(replay *from, FILE *array, FILE *ids, rt_error *error) {
    buffer lines = {0};
    write_header(from->all, array);
    rt_status status;
    embedding record;
    while ((status = replay_next(from, &record, error)) == RT_OK && record.id != NULL) {
        lines.size = 0;
        write_record(from->all, &record, array, &lines);
        if (lines.failed || fwrite(lines.data, lines.size, 1, ids) != 1 || ferror(array)) {
            status = lines.failed ? RT_FAIL_MEMORY(error) : fail_writing(from->path, error);
            break;
        }
    }
    buffer_free(&lines);
    return status;
}

rt_status write_numpy(replay *from, rt_error *error) {
    char *ids_name = numpy_ids_name(from->path);
    char *parts[] = {part_name(from->path), ids_name != NULL ? part_name(ids_name) : NULL};
    FILE *files[] = {NULL, NULL};
    rt_status status = parts[0] != NULL && parts[1] != NULL ? RT_OK : RT_FAIL_MEMORY(error);
    for (size_t i = 0; i < 2 && status == RT_OK; i++) {
        files[i] = fopen(parts[i], "wbe");
        status = files[i] != NULL ? RT_OK : fail_writing(from->path, error);
    }
    if (status == RT_OK) {
        status = write_both(from, files[0], files[1], error);
    }
    for (size_t i = 0; i < 2; i++) {
        if (files[i] != NULL && fclose(files[i]) != 0 && status == RT_OK) {
            status = fail_writing(from->path, error);
        }
    }
    status = part_settle(parts[1], ids_name, status, true, error);
    free(ids_name);
    return part_settle(parts[0], from->path, status, true, error);
}
