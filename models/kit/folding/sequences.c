#include "folding/sequences.h"

#include "driver/driver.h"
#include "driver/paths.h"
#include "folding/alignments.h"
#include "formats/names.h"
#include "rt/text.h"
#include "structures/chains.h"

#include <ctype.h>
#include <inttypes.h>

static const char openers[] = "([{<";
static const char closers[] = ")]}>";

void fold_sequence_free(fold_sequence *given) {
    buffer_free(&given->id);
    buffer_free(&given->letters);
    buffer_free(&given->partners);
    buffer_free(&given->alignment);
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
const char *fold_sequence_take_pairs(fold_sequence *to, const char *text, size_t size) {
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

/* Each of these gives the fault, or NULL. */

/* It stops at a dot-bracket, which *used then points to. */
static const char *take_bases(sequences *file, const char *text, size_t size, size_t *used) {
    fold_sequence *to = file->next;
    for (*used = 0; *used < size && !is_mark(text[*used]); ++*used) {
        const char given = text[*used];
        if (given == '-' && file->limits.alignment_rows > 0) {
            return "it has a gap; if the file is an alignment, end its name in .a3m";
        }
        if (given == '-' || given == '&') {
            return given == '-' ? "it has a gap; take the gaps out" : "it has several strands";
        }
        if (given == '\0' ||
            strchr("ACGUTRYSWKMBDHVNXI \t\n", toupper((unsigned char)given)) == NULL) {
            return "it has a character that is no nucleotide";
        }
        buffer_repeat(&to->letters, chain_letter(given), !isspace((unsigned char)given));
    }
    to->chain_lengths[to->chain_count++] = (int32_t)to->letters.size;
    return NULL;
}

static const char *take_protein_chain(sequences *file, const char *text, size_t size) {
    fold_sequence *to = file->next;
    const size_t start = to->letters.size;
    while (size > 0 && strchr("* \t\n", text[size - 1]) != NULL) {
        size--;
    }
    for (size_t at = 0; at < size; at++) {
        const char upper = (char)toupper((unsigned char)text[at]);
        if (upper == '-' || upper == '.') {
            file->changes.gaps++;
        } else if (upper == '*' || (upper >= 'A' && upper <= 'Z')) {
            const bool is_standard = strchr(AMINO_ACIDS, upper) != NULL;
            file->changes.unknowns += !is_standard && upper != 'X';
            buffer_add(&to->letters, is_standard ? &upper : "X", 1);
        } else if (!isspace((unsigned char)upper)) {
            return "it has a character that is no amino acid";
        }
    }
    to->chain_lengths[to->chain_count++] = (int32_t)(to->letters.size - start);
    return NULL;
}

static const char *take_protein(sequences *file, const char *text, size_t size) {
    enum { FEWEST_TELLING_BASES = 50 };
    const fold_sequence *to = file->next;
    const bool has_chains = memchr(text, ':', size) != NULL;
    if (has_chains && !file->limits.has_chains) {
        return "it has several chains, and this model folds one";
    }
    file->changes.nucleic = size >= FEWEST_TELLING_BASES && strspn(text, "ACGTUNacgtun") == size;
    for (size_t start = 0, count; start <= size; start += count + 1) {
        count = strcspn(text + start, ":");
        const char *fault = to->chain_count == FOLD_MOST_CHAINS
                                ? "it has over 62 chains"
                                : take_protein_chain(file, text + start, count);
        if (fault != NULL) {
            return fault;
        }
        if (has_chains && to->chain_lengths[to->chain_count - 1] == 0 && !to->letters.failed) {
            return "one of its chains is empty";
        }
    }
    size_t unknowns = 0;
    while (unknowns < to->letters.size && to->letters.data[unknowns] == 'X') {
        unknowns++;
    }
    return unknowns > 0 && unknowns == to->letters.size ? "it has no standard amino acid" : NULL;
}

/* The first fault of a record counts. */
static void note_fault(sequences *file, const char *fault) {
    if (fault != NULL && file->fault[0] == '\0') {
        snprintf(file->fault, sizeof file->fault, "%s", fault);
    }
}

static void check_length(sequences *file, size_t length) {
    const int32_t most = file->limits.residues;
    note_fault(file, length == 0 ? "it has no sequence" : NULL);
    if (most > 0 && length > (size_t)most && file->fault[0] == '\0') {
        snprintf(file->fault, sizeof file->fault, "it has %zu residues, and this model folds %d",
                 length, most);
    }
    note_fault(file, length > CHAIN_MOST_RESIDUES ? "it has over 9,999 residues" : NULL);
}

/* The letters, and any dot-bracket after them. The text has a terminator. */
static void take_text(sequences *file, const char *text, size_t size) {
    fold_sequence *to = file->next;
    to->letters.size = to->partners.size = 0;
    to->chain_count = 0;
    file->fault[0] = '\0';
    file->changes = (struct protein_changes){0};
    size_t used = size;
    note_fault(file, file->limits.molecule == KIT_PROTEIN ? take_protein(file, text, size)
                                                          : take_bases(file, text, size, &used));
    check_length(file, to->letters.size);
    to->length = (int32_t)to->letters.size;
    buffer_add(&to->letters, "", 1);
    if (used < size && file->fault[0] == '\0') {
        note_fault(file, fold_sequence_take_pairs(to, text + used, size - used));
    }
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
    if (file->limits.molecule == KIT_RNA && file->fault[0] == '\0' && pairs != NULL &&
        pairs[0] != '\0') {
        note_fault(file, fold_sequence_take_pairs(file->next, pairs, strlen(pairs)));
    }
}

/* A cell lasts only until the next is asked for, so the row is parsed here. */
static rt_status read_row(void *context, fasta_record *found, rt_error *error) {
    sequences *file = context;
    table_row row;
    RT_TRY(table_read(file->rows, &row, error));
    *found = (fasta_record){.line = row.line};
    if (row.text != NULL) {
        take_text(file, row.key, strlen(row.key));
        if (row.is_too_wide) {
            snprintf(file->fault, sizeof file->fault, "it has more cells than the header");
        }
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
        take_text(file, found->letters, found->count);
        take_pairs_if_any(file, pairs != NULL ? source_text(pairs, found->line - 1, digits) : NULL);
    }
    if (file->next->letters.failed || file->next->partners.failed) {
        return RT_FAIL_MEMORY(error);
    }
    if (file->fault[0] != '\0') {
        return sequence_reader_skip(reader, found->line, error, "'%.200s': %s", reader->id.data,
                                    file->fault);
    }
    if (!reader->skipped.muted) {
        file->all_changes.unknowns += file->changes.unknowns;
        file->all_changes.gaps += file->changes.gaps;
        file->all_changes.nucleic += file->changes.nucleic;
    }
    return RT_OK;
}

static void report_changes(void *context) {
    const sequences *file = context;
    const rt_observer *observer = file->reader.skipped.observer;
    const char *source = input_name(file->reader.from.path);
    const struct protein_changes *all = &file->all_changes;
    if (all->nucleic > 0) {
        rt_say(observer, RT_WARNING,
               "%s: %" PRIu64 " of its sequences may be DNA or RNA, which is read as amino acids",
               source, all->nucleic);
    }
    if (all->unknowns > 0) {
        rt_say(observer, RT_WARNING,
               "%s: read %" PRIu64 " of its letters as X, since they are no standard amino acid",
               source, all->unknowns);
    }
    if (all->gaps > 0) {
        rt_say(observer, RT_NOTE, "%s: dropped its gaps ('-' or '.'), %" PRIu64 " in all", source,
               all->gaps);
    }
}

/* Each alignment is a record, which its file names. Its place among them stands for a line. */
static rt_status name_alignment(void *context, fasta_record *found, rt_error *error) {
    sequences *file = context;
    (void)error;
    *found = (fasta_record){.header = NULL};
    if (file->taken < file_list_count(&file->alignments)) {
        found->header = file_list_at(&file->alignments, file->taken)->id;
        found->line = ++file->taken;
    }
    return RT_OK;
}

static rt_status check_alignment(void *context, const fasta_record *found, rt_error *error) {
    sequences *file = context;
    fold_sequence *to = file->next;
    const char *path = file_list_at(&file->alignments, found->line - 1)->path;
    buffer query = {0};
    rt_status status = alignment_read(path, file->limits.alignment_rows, &query, to, error);
    if (status == RT_OK) {
        take_text(file, query.data, query.size - 1);
        status =
            to->letters.failed ? RT_FAIL_MEMORY(error)
            : file->fault[0] != '\0'
                ? RT_FAIL(error, RT_ERROR_INPUT, "%s: its first record: %.200s", path, file->fault)
                : RT_OK;
    }
    buffer_free(&query);
    if (status != RT_ERROR_INPUT) {
        return status;
    }
    const rt_error cause = *error;
    file->reader.is_skipped = true;
    return skips_add(&file->reader.skipped, error, "%s", cause.message);
}

rt_status sequences_open(sequences *file, record_source from, fold_limits limits, id_rule rule,
                         skips skipped, rt_error *error) {
    *file = (sequences){.reader = {from, skipped, rule, .context = file, .check = check_record,
                                   .report = report_changes},
                        .limits = limits};
    if (limits.alignment_rows > 0 && from.records == NULL &&
        (path_is_folder(from.path) || is_alignment(from.path))) {
        file->reader.rule = ID_HEADER;
        file->reader.read = name_alignment;
        file->reader.check = check_alignment;
        return alignments_list(from.path, &file->alignments, error);
    }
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
    file->taken = 0;
    return file->reader.read == read_row ? open_table(file, &driver_silence, error) : RT_OK;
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
    file_list_free(&file->alignments);
    table_close(file->rows);
}

rt_status sequences_read(sequences *file, fold_sequence *next, rt_error *error) {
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
