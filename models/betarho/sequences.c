#include "sequences.h"

#include "driver/driver.h"
#include "driver/paths.h"
#include "formats/names.h"
#include "rt/text.h"
#include "structures/chains.h"

#include <ctype.h>
#include <inttypes.h>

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
static rt_status is_table(const char *path, bool *found, rt_error *error) {
    enum { MOST_LINES = 1000 };
    *found = false;
    if (!path_is_regular(path)) {
        return RT_OK;
    }
    rt_text *text;
    RT_TRY(rt_text_open(path, FASTA_LONGEST_LINE, &text, error));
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

static rt_status open_rows(const char *path, rule_set *rules, const rt_observer *observer,
                           table **rows, rt_error *error) {
    const table_key key = {.names = "sequence", .is_required = true, .rules = rules};
    return table_open(source_file(path), key, ',', observer, rows, error);
}

rt_status sequences_open(sequences *file, const char *path, id_rule rule, skips *skipped,
                         rt_error *error) {
    *file = (sequences){path, input_name(path), rule, skipped,
                        .observer = skipped->muted ? &driver_silence : skipped->observer};
    bool has_rows;
    RT_TRY(is_table(path, &has_rows, error));
    if (!has_rows) {
        return fasta_open(source_file(path), file->observer, &file->records, error);
    }
    RT_TRY(open_rows(path, skipped->rules, file->observer, &file->rows, error));
    file->id_column = table_column(file->rows, "target_id|id|name");
    file->pairs_column = table_column(file->rows, "dot_bracket|secondary_structure|structure");
    return file->id_column >= 0
               ? RT_OK
               : RT_FAIL(error, RT_ERROR_INPUT, "%s: found no column 'target_id'", file->name);
}

rt_status sequences_compare_rules(const sequences *file, rt_error *error) {
    if (file->rows == NULL) {
        return RT_OK;
    }
    table *rows;
    rt_status status = open_rows(file->path, file->skipped->rules, &driver_silence, &rows, error);
    for (table_row row = {.text = ""}; status == RT_OK && row.text != NULL;) {
        status = table_read(rows, &row, error);
    }
    table_close(rows);
    return status;
}

void sequences_close(sequences *file) {
    fasta_close(file->records);
    table_close(file->rows);
    ids_free(&file->seen);
    *file = (sequences){.name = NULL};
}

/* Both leave the line as 0 at the end. */

static rt_status read_record(sequences *file, rna *next, uint64_t *line, const char **fault,
                             rt_error *error) {
    fasta_record found;
    RT_TRY(fasta_read(file->records, &found, error));
    if (found.header != NULL) {
        *line = found.line;
        ids_find(file->rule, &found, &next->id);
        *fault = take_text(next, found.letters, found.count);
    }
    return RT_OK;
}

static rt_status read_row(sequences *file, rna *next, uint64_t *line, const char **fault,
                          rt_error *error) {
    table_row row;
    RT_TRY(table_read(file->rows, &row, error));
    if (row.text == NULL) {
        return RT_OK;
    }
    *line = row.line;
    *fault = row.is_too_wide ? "it has more cells than the header"
                             : take_text(next, row.key, strlen(row.key));
    const char *pairs =
        file->pairs_column >= 0 ? table_cell(file->rows, row.text, file->pairs_column) : "";
    *fault =
        *fault == NULL && pairs[0] != '\0' ? rna_take_pairs(next, pairs, strlen(pairs)) : *fault;
    const fasta_record named = {.header = table_cell(file->rows, row.text, file->id_column),
                                .line = row.line};
    ids_find(ID_HEADER, &named, &next->id);
    return RT_OK;
}

rt_status sequences_read(sequences *file, rna *next, rt_error *error) {
    for (;;) {
        uint64_t line = 0;
        const char *fault = NULL;
        next->id.size = 0;
        RT_TRY((file->rows != NULL ? read_row : read_record)(file, next, &line, &fault, error));
        if (next->id.failed || next->letters.failed || next->partners.failed) {
            return RT_FAIL_MEMORY(error);
        }
        if (line == 0) {
            next->length = 0;
            ids_report(&file->seen, file->name, file->observer);
            return RT_OK;
        }
        if (fault == NULL) {
            return ids_claim(&file->seen, &next->id, line, source_file(file->path), file->observer,
                             error);
        }
        RT_TRY(skips_add(file->skipped, error, "%s:%" PRIu64 ": '%.200s': %s", file->name, line,
                         next->id.data, fault));
    }
}
