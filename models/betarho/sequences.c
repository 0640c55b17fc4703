#include "sequences.h"

#include "driver/driver.h"
#include "driver/paths.h"

#include "rt/text.h"
#include "structures/chains.h"

#include <ctype.h>

static const char openers[] = "([{<";
static const char closers[] = ")]}>";

void rna_free(rna *given) {
    buffer_free(&given->id);
    buffer_free(&given->letters);
    buffer_free(&given->partners);
}

static bool is_mark(char given) {
    return given != '\0' &&
           (given == '.' || strchr(openers, given) != NULL || strchr(closers, given) != NULL);
}

bool is_dot_bracket(const char *text) {
    return text[strspn(text, ".()[]{}<>")] == '\0' &&
           (strpbrk(text, openers) != NULL || strlen(text) > 2);
}

/* As in (-12.30) */
static bool starts_energy(const char *text, size_t size) {
    size_t at = 1;
    while (at < size && strchr(" +-", text[at]) != NULL) {
        at++;
    }
    return text[0] == '(' && at < size && isdigit((unsigned char)text[at]);
}

/* Each kind of bracket has a stack, whose links stand where the partners will. */
const char *rna_take_pairs(rna *to, const char *text, size_t size) {
    int32_t tops[] = {-1, -1, -1, -1};
    to->partners.size = 0;
    buffer_repeat(&to->partners, (char)-1, (size_t)to->length * sizeof(int32_t));
    int32_t *partners = (int32_t *)(void *)to->partners.data;
    int32_t count = 0;
    for (size_t at = 0; !to->partners.failed && at < size && !starts_energy(text + at, size - at);
         at++) {
        if (text[at] == ' ') {
            continue;
        }
        if (!is_mark(text[at]) || count == to->length) {
            return is_mark(text[at]) ? "its dot-bracket is longer than its sequence"
                                     : "its dot-bracket has other marks than .()[]{}<>";
        }
        if (strchr(openers, text[at]) != NULL) {
            int32_t *top = &tops[strchr(openers, text[at]) - openers];
            partners[count] = *top;
            *top = count;
        } else if (text[at] != '.') {
            int32_t *top = &tops[strchr(closers, text[at]) - closers];
            if (*top < 0) {
                return "its dot-bracket closes a pair that is not open";
            }
            partners[count] = *top;
            *top = partners[*top];
            partners[partners[count]] = count;
        }
        count++;
    }
    if (count < to->length && !to->partners.failed) {
        return "its dot-bracket is shorter than its sequence";
    }
    return (tops[0] & tops[1] & tops[2] & tops[3]) != -1 ? "its dot-bracket leaves a pair open"
                                                         : NULL;
}

/* The letters, and any dot-bracket after them. It gives the fault, or NULL. */
static const char *take_text(rna *to, const char *text, size_t size) {
    to->letters.size = to->partners.size = 0;
    size_t at = 0;
    for (; at < size && !is_mark(text[at]); at++) {
        if (text[at] == '-' || text[at] == '&') {
            return text[at] == '-' ? "it has a gap; take the gaps out" : "it has several strands";
        }
        if (text[at] == '\0' ||
            strchr("ACGUTRYSWKMBDHVNXI \t\n", toupper((unsigned char)text[at])) == NULL) {
            return "it has a character that is no nucleotide";
        }
        buffer_repeat(&to->letters, chain_letter(text[at]), !isspace((unsigned char)text[at]));
    }
    if (!to->letters.failed && (to->letters.size == 0 || to->letters.size > CHAIN_MOST_RESIDUES)) {
        return to->letters.size == 0 ? "it has no sequence" : "it has over 9,999 residues";
    }
    to->length = (int32_t)to->letters.size;
    buffer_add(&to->letters, "", 1);
    return at < size ? rna_take_pairs(to, text + at, size - at) : NULL;
}

/* Files */

/* Whether a table's header comes before any FASTA one. A pipe cannot be read twice, and is FASTA.
 */
static rt_status is_table(record_source from, bool *found, rt_error *error) {
    enum { MOST_LINES = 1000 };
    *found = false;
    if (from.records != NULL || !path_is_regular(from.path)) {
        return RT_OK;
    }
    rt_text *text;
    RT_TRY(rt_text_open(from.path, FASTA_LONGEST_LINE, &text, error));
    rt_status status = RT_OK;
    char *line;
    for (int32_t i = 0; i < MOST_LINES && !*found; i++) {
        status = rt_text_read(text, &line, error);
        if (status != RT_OK || line == NULL || line[strspn(line, " \t\"")] == '>') {
            break;
        }
        *found = table_is_header(line, "sequence");
    }
    rt_text_close(text);
    return status;
}

static rt_status open_rows(const sequences *file, const rt_observer *observer, table **rows,
                           rt_error *error) {
    const table_key key = {
        .names = "sequence", .is_required = true, .rules = file->reader.skipped.rules};
    return table_open(file->reader.from, key, ',', observer, rows, error);
}

static rt_status open_table(sequences *file, const rt_observer *observer, rt_error *error) {
    RT_TRY(open_rows(file, observer, &file->rows, error));
    file->id_column = table_column(file->rows, "target_id|id|name");
    file->pairs_column = table_column(file->rows, "dot_bracket|secondary_structure|structure");
    return file->id_column >= 0 ? RT_OK
                                : RT_FAIL(error, RT_ERROR_INPUT, "%s: found no column 'target_id'",
                                          file->reader.from.path);
}

static void take_pairs_if_any(sequences *file, const char *pairs) {
    if (file->fault == NULL && pairs != NULL && pairs[0] != '\0') {
        file->fault = rna_take_pairs(file->next, pairs, strlen(pairs));
    }
}

/* A cell lasts only until the next is asked for, so the row is parsed here. */
static rt_status read_row(void *context, fasta_record *found, rt_error *error) {
    sequences *file = context;
    table_row row;
    RT_TRY(table_read(file->rows, &row, error));
    *found = (fasta_record){.line = row.line};
    if (row.text != NULL) {
        file->fault = row.is_too_wide ? "it has more cells than the header"
                                      : take_text(file->next, row.key, strlen(row.key));
        take_pairs_if_any(file, file->pairs_column >= 0
                                    ? table_cell(file->rows, row.text, file->pairs_column)
                                    : NULL);
        found->header = table_cell(file->rows, row.text, file->id_column);
    }
    return RT_OK;
}

static rt_status check_record(void *context, const fasta_record *found, rt_error *error) {
    sequences *file = context;
    sequence_reader *reader = &file->reader;
    if (file->rows == NULL) {
        const rt_field *pairs = reader->from.records != NULL
                                    ? rt_records_field(reader->from.records, "dot_bracket")
                                    : NULL;
        char digits[SOURCE_DIGITS];
        file->fault = take_text(file->next, found->letters, found->count);
        take_pairs_if_any(file, pairs != NULL ? source_text(pairs, found->line - 1, digits) : NULL);
    }
    if (file->next->letters.failed || file->next->partners.failed) {
        return RT_FAIL_MEMORY(error);
    }
    return file->fault == NULL ? RT_OK
                               : sequence_reader_skip(reader, found->line, error, "'%.200s': %s",
                                                      reader->id.data, file->fault);
}

rt_status sequences_open(sequences *file, record_source from, id_rule rule, skips skipped,
                         rt_error *error) {
    *file = (sequences){.reader = {from, skipped, rule, .context = file, .check = check_record}};
    bool has_rows;
    RT_TRY(is_table(from, &has_rows, error));
    if (!has_rows) {
        return fasta_open(from, skipped.observer, &file->reader.file, error);
    }
    file->reader.rule = ID_HEADER;
    file->reader.read = read_row;
    return open_table(file, skipped.observer, error);
}

rt_status sequences_rewind(sequences *file, rt_error *error) {
    sequence_reader_rewind(&file->reader);
    table_close(file->rows);
    file->rows = NULL;
    return file->reader.read != NULL ? open_table(file, &driver_silence, error) : RT_OK;
}

rt_status sequences_compare_rules(const sequences *file, rt_error *error) {
    if (file->rows == NULL) {
        return RT_OK;
    }
    table *rows;
    rt_status status = open_rows(file, &driver_silence, &rows, error);
    for (table_row row = {.text = ""}; status == RT_OK && row.text != NULL;) {
        status = table_read(rows, &row, error);
    }
    table_close(rows);
    return status;
}

void sequences_close(sequences *file) {
    sequence_reader_close(&file->reader);
    table_close(file->rows);
}

rt_status sequences_read(sequences *file, rna *next, rt_error *error) {
    file->next = next;
    fasta_record found;
    RT_TRY(sequence_reader_next(&file->reader, &found, error));
    if (found.header == NULL) {
        next->length = 0;
        return RT_OK;
    }
    next->line = found.line;
    next->id.size = 0;
    buffer_add(&next->id, file->reader.id.data, file->reader.id.size);
    return next->id.failed ? RT_FAIL_MEMORY(error) : RT_OK;
}
