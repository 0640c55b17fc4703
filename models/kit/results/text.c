/* The formats that are written as they come: tables, FASTA and FASTQ. */
#include "formats/names.h"
#include "formats/table.h"
#include "results/writers.h"

#include <inttypes.h>
#include <math.h>

static void add_string(buffer *text, const char *from) { buffer_add(text, from, strlen(from)); }

static void add_floats(buffer *text, const float *values, int64_t count, char separator) {
    for (int64_t i = 0; i < count; i++) {
        buffer_add(text, &separator, i > 0);
        buffer_print(text, "%.9g", (double)values[i]);
    }
}

const char *text_next_cell(const char **row, char separator, buffer *cell) {
    cell->size = 0;
    table_take_cell(row, separator, cell);
    return cell->failed ? "" : cell->data;
}

void text_add_header(result_sink *out) {
    buffer *header = &out->header;
    for (const result_field *field = out->file->fields; field->name != NULL; field++) {
        if (field->width > 0 && field->labels == NULL) {
            header->size = 0;
            return;
        }
        for (int64_t i = 0; i == 0 || i < field->width; i++) {
            const char *name = field->width > 0 ? field->labels[i] : field->name;
            buffer_add(header, &out->separator, i > 0 || field > out->file->fields);
            if (field->separator == '\0' && strchr(name, out->separator) != NULL) {
                buffer_add_field(header, name, out->separator);
            } else {
                add_string(header, name);
            }
        }
    }
    buffer_add(header, "\n", sizeof "\n");
}

void text_add_cells(const result_sink *out, const result_value *values, size_t first, size_t end,
                    buffer *text) {
    for (size_t i = first; i < end; i++) {
        const result_field *field = &out->file->fields[i];
        const result_value *value = &values[i];
        buffer_add(text, &out->separator, i > 0);
        if (field->separator != '\0') {
            add_string(text, value->text);
        } else if (field->width > 0) {
            add_floats(text, value->array, field->width, out->separator);
        } else if (value->text != NULL) {
            buffer_add_field(text, value->text, out->separator);
        } else if (field->type == RT_FIELD_I64 && value->integer != RESULT_NO_INTEGER) {
            buffer_print(text, "%" PRId64, value->integer);
        } else if (field->type >= RT_FIELD_F32 && !isnan(value->number)) {
            buffer_print(text, "%.9g", value->number);
        } else {
            add_string(text, text_or_absent(field, NULL));
        }
    }
}

void text_add_row(result_sink *out, const result_value *values) {
    text_add_cells(out, values, 0, fields_count(out->file->fields), out->text);
    buffer_add(out->text, "\n", 1);
}

/* An id from memory may have a line break, which becomes a blank. */
void text_add_sequence(result_sink *out, const result_value *values) {
    buffer *text = out->text;
    const bool is_fastq = out->quality >= 0;
    buffer_add(text, is_fastq ? "@" : ">", 1);
    for (const char *at = values[out->id].text; *at != '\0';) {
        const size_t size = strcspn(at, "\r\n");
        buffer_add(text, at, size);
        buffer_add(text, " ", at[size] != '\0');
        at += size + (at[size] != '\0');
    }
    buffer_add(text, "\n", 1);
    add_string(text, values[out->sequence].text);
    if (is_fastq) {
        add_string(text, "\n+\n");
        add_string(text, values[out->quality].text);
    }
    buffer_add(text, "\n", 1);
}

/* The layers stand side by side. */
void text_add_embedding(result_sink *out, const embedding *next) {
    const embeddings *layout = out->file->embeddings;
    const bool by_token = has_kind(layout, KIND_PER_TOKEN);
    const int64_t rows = by_token ? next->length : 1;
    for (int64_t row = 0; row < rows; row++) {
        buffer_add_field(out->text, next->id, out->separator);
        if (by_token) {
            buffer_print(out->text, "%c%" PRId64, out->separator, row + 1);
        }
        for (int64_t layer = 0; layer < layout->layer_count; layer++) {
            buffer_add(out->text, &out->separator, 1);
            add_floats(out->text, next->values + (layer * rows + row) * layout->width,
                       layout->width, out->separator);
        }
        buffer_add(out->text, "\n", 1);
    }
}
