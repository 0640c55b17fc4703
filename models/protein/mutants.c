#include "mutants.h"

#include "driver/paths.h"
#include "driver/rules.h"
#include "formats/names.h"
#include "notation.h"

#include <inttypes.h>

typedef struct sampled_row {
    char *text, *key;
    uint64_t line;
    bool is_too_wide;
} sampled_row;

void mutant_free(mutant *gone) {
    free(gone->row);
    free(gone->sites);
    free(gone->fault);
}

/* The letter that the table's `position` names; 0 if it is past either end. */
static char letter_at(const sequence *wild_type, int64_t position, int64_t offset) {
    const int64_t index = position - offset;
    return (char)(index >= 0 && index < wild_type->count ? esm_letter(wild_type->residues[index])
                                                         : 0);
}

static bool fits(const sequence *wild_type, const char *cell, int64_t offset) {
    cell = notation_start(cell);
    for (written_change change; notation_next(&cell, &change);) {
        if (letter_at(wild_type, change.position, offset) != change.from) {
            return false;
        }
    }
    return true;
}

/* References */

static void note_reference(mutants *all, const char *cell) {
    char reference[sizeof all->reference];
    const size_t size = notation_reference(cell);
    if (size > 0) {
        snprintf(reference, sizeof reference, "%.*s", (int)size, cell);
        all->has_several_references |=
            all->reference[0] != '\0' && strcmp(all->reference, reference) != 0;
        memcpy(all->reference, reference, sizeof reference);
    }
}

/* In a table of several proteins, one row in twenty fits the wrong sequence by chance. So there,
 * the row's reference must be the FASTA record's id, or a part of it between bars. */
static bool may_be_of_another_protein(const mutants *all, const char *cell) {
    const size_t size = notation_reference(cell);
    bool is_named = size == 0 || !all->has_several_references;
    const size_t accession = strcspn(cell, "(:");
    for (const char *part = all->wild_type->id; !is_named && *part != '\0';) {
        const size_t length = strcspn(part, "|");
        is_named = (length == size || length == accession) && strncmp(part, cell, length) == 0;
        part += length + (part[length] == '|');
    }
    return !is_named;
}

/* Offsets */

typedef struct fitting {
    int64_t offset; /* of those that fit the most cells, the nearest to the given one */
    size_t cells, ties;
} fitting;

/* An offset that fits most cells almost surely fits one of a few that are spread among them. */
static fitting find_offset(const mutants *all, const char *const *cells, size_t count) {
    enum { SEEDS = 8 };
    const sequence *wild_type = all->wild_type;
    fitting best = {all->offset, 0, 0};
    for (size_t seed = 0; seed < SEEDS && seed < count && best.cells < count; seed++) {
        const char *cursor = notation_start(cells[count < SEEDS ? seed : seed * count / SEEDS]);
        written_change first;
        notation_next(&cursor, &first);
        for (int64_t offset = first.position; offset > first.position - wild_type->count;
             offset--) {
            size_t fitted = 0;
            for (size_t i = 0;
                 letter_at(wild_type, first.position, offset) == first.from && i < count; i++) {
                fitted += fits(wild_type, cells[i], offset);
            }
            const bool is_nearer = llabs(offset - all->offset) < llabs(best.offset - all->offset);
            if (fitted > best.cells) {
                best = (fitting){offset, fitted, 0};
            } else if (fitted == best.cells && fitted > 0 && offset != best.offset) {
                best = (fitting){is_nearer ? offset : best.offset, fitted, best.ties + 1};
            }
        }
    }
    return best;
}

static void describe_mismatch(const mutants *all, const char *cell, buffer *text) {
    written_change change = {0, 0, 0};
    for (const char *cursor = notation_start(cell);
         notation_next(&cursor, &change) &&
         letter_at(all->wild_type, change.position, all->offset) == change.from;) {
    }
    const char letter = letter_at(all->wild_type, change.position, all->offset);
    buffer_print(text, "'%.60s' expects %c at position %" PRId64 ", ", cell, change.from,
                 change.position);
    if (letter != 0) {
        buffer_print(text, "where the sequence has %c", letter);
    } else {
        buffer_print(text, "but the sequence runs from %" PRId64 " to %" PRId64, all->offset,
                     all->offset + all->wild_type->count - 1);
    }
}

static rt_status check_offset(const mutants *all, rt_error *error) {
    const char *cells[MUTANTS_SAMPLED];
    const sampled_row *first_wrong = NULL;
    size_t count = 0;
    size_t wrong = 0;
    for (const sampled_row *row = all->sample; row < all->sample + all->sampled; row++) {
        if (notation_has_changes(row->key) && !may_be_of_another_protein(all, row->key)) {
            cells[count++] = row->key;
            const bool is_wrong = !fits(all->wild_type, row->key, all->offset);
            first_wrong = first_wrong == NULL && is_wrong ? row : first_wrong;
            wrong += is_wrong;
        }
    }
    if (first_wrong == NULL) {
        return RT_OK;
    }
    const fitting best = find_offset(all, cells, count);
    if (2 * wrong <= count && (best.cells < count || count < 3)) {
        return RT_OK;
    }
    buffer text = {0};
    describe_mismatch(all, first_wrong->key, &text);
    if (count > 1) {
        buffer_print(&text, ", and %zu of the first %zu mutants do not fit", wrong, count);
    }
    if (2 * best.cells > count) {
        buffer_print(&text, "; --offset %" PRId64 " would fit", best.offset);
        if (count > 1) {
            buffer_print(&text, " %zu", best.cells);
        }
        buffer_print(&text, "%s", best.ties > 0 ? ", though others would too" : "");
    } else {
        buffer_print(&text, "; no --offset fits, so is this the right protein?");
    }
    const rt_status status = text.failed
                                 ? RT_FAIL_MEMORY(error)
                                 : RT_FAIL(error, RT_ERROR_INPUT, "%s:%" PRIu64 ": %s",
                                           input_name(all->path), first_wrong->line, text.data);
    buffer_free(&text);
    return status;
}

/* Rows */

static int by_index(const void *a, const void *b) {
    return ((const substitution *)a)->index - ((const substitution *)b)->index;
}

/* Each search for an offset goes through the protein, so only the first rows get one. */
static void hint_at_offset(mutants *all, const char *cell, buffer *fault) {
    if (all->offset_hints == MUTANTS_SAMPLED) {
        return;
    }
    all->offset_hints++;
    const fitting best = find_offset(all, &cell, 1);
    if (best.cells > 0) {
        buffer_print(fault, " (--offset %" PRId64 " would fit this row)", best.offset);
    }
}

static void check_row(mutants *all, const table_row *row, buffer *fault) {
    const char *cell = row->key;
    note_reference(all, cell);
    if (row->is_too_wide) {
        buffer_print(fault, "the row has more cells than the header");
    } else if (!notation_is_valid(cell) ||
               (all->rules->are_first && notation_needs_second_rules(cell))) {
        buffer_print(fault, "'%.60s' is not a substitution such as A24G or A24G:L30P", cell);
    } else if (!all->rules->are_first && notation_has_several_proteins(cell)) {
        buffer_print(fault,
                     "'%.60s' may describe more than one protein; give each allele a row, or write "
                     "p.[A;B] for one with both changes",
                     cell);
    } else if (may_be_of_another_protein(all, cell)) {
        buffer_print(
            fault,
            "the table names several proteins, and '%.60s' does not name the sequence's id, %.60s",
            cell, all->wild_type->id);
    } else if (!fits(all->wild_type, cell, all->offset)) {
        describe_mismatch(all, cell, fault);
        hint_at_offset(all, cell, fault);
    }
}

/* `made->sites` has room for them. */
static void find_sites(const mutants *all, const table_row *row, mutant *made, buffer *fault) {
    const char *cell = notation_start(row->key);
    for (written_change change; fault->size == 0 && notation_next(&cell, &change);) {
        const int32_t index = (int32_t)(change.position - all->offset);
        made->sites[made->count++] =
            (substitution){index, all->wild_type->residues[index], esm_token(change.to)};
        if (esm_token(change.to) < 0) {
            buffer_print(fault, "'%.60s' has '%c', for which the model has no token", row->key,
                         change.to);
        } else if (change.to == 'X' && change.from != 'X') {
            buffer_print(fault, "'%.60s' has 'X', which is a stop or an unknown residue", row->key);
        }
    }
    qsort(made->sites, (size_t)made->count, sizeof *made->sites, by_index);
    for (int32_t i = 1; i < made->count && fault->size == 0; i++) {
        if (made->sites[i].index == made->sites[i - 1].index) {
            buffer_print(fault, "'%.60s' changes position %" PRId64 " twice", row->key,
                         made->sites[i].index + all->offset);
        }
    }
}

static rt_status take_row(mutants *all, const table_row *row, mutant *made, rt_error *error) {
    made->row = strdup(row->text);
    made->line = row->line;
    made->sites = calloc(strlen(row->key) / 3 + 1, sizeof *made->sites);
    if (made->row == NULL || made->sites == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    buffer fault = {0};
    check_row(all, row, &fault);
    find_sites(all, row, made, &fault);
    made->fault = fault.data;
    return fault.failed ? RT_FAIL_MEMORY(error) : RT_OK;
}

static bool is_substitution(const sequence *wild_type, size_t number) {
    const char from = esm_letter(wild_type->residues[number / strlen(standard_letters)]);
    return from >= 'A' && from <= 'Z' &&
           from != standard_letters[number % strlen(standard_letters)];
}

static rt_status next_substitution(mutants *all, mutant *next, rt_error *error) {
    const size_t letters = strlen(standard_letters);
    const size_t end = (size_t)all->wild_type->count * letters;
    while (all->taken < end && !is_substitution(all->wild_type, all->taken)) {
        all->taken++;
    }
    if (all->taken == end) {
        return RT_OK;
    }
    const int64_t position = (int64_t)(all->taken / letters) + all->offset;
    char name[32];
    snprintf(name, sizeof name, "%c%" PRId64 "%c", letter_at(all->wild_type, position, all->offset),
             position, standard_letters[all->taken % letters]);
    all->taken++;
    return take_row(all, &(table_row){name, name, 0, false}, next, error);
}

/* The same for cells with the same changes, in any order and notation */
static uint64_t hash_changes(const char *cell) {
    uint64_t sum = 0;
    cell = notation_start(cell);
    for (written_change change; notation_next(&cell, &change);) {
        const int64_t fields[] = {change.from, change.position, change.to};
        sum += change.from != change.to ? hash_of(fields, sizeof fields) : 0;
    }
    return sum;
}

/* A rival's cell that is no mutant, such as a count or a label, says nothing against the key's. */
static rt_status check_rivals(mutants *all, table_row *row, rt_error *error) {
    const bool is_valid = notation_is_valid(row->key);
    const uint64_t own_changes = is_valid ? hash_changes(row->key) : 0;
    for (int32_t i = 0; i < all->rival_count; i++) {
        const char *cell = table_cell(all->file, row->text, all->rivals[i]);
        const bool differs = is_valid ? cell[0] != '\0' && notation_is_valid(cell) &&
                                            hash_changes(cell) != own_changes
                                      : notation_has_changes(cell);
        if (differs && !rules_keep_first(all->rules, "took the first of two columns of mutants")) {
            char own[64];
            snprintf(own, sizeof own, "%s", table_cell(all->file, all->header, all->key_column));
            return RT_FAIL(error, RT_ERROR_INPUT,
                           "%s:%" PRIu64 ": the columns '%s' and '%.60s' give different mutants; "
                           "choose one with --column",
                           input_name(all->path), row->line, own,
                           table_cell(all->file, all->header, all->rivals[i]));
        }
    }
    row->key = table_cell(all->file, row->text, all->key_column);
    return RT_OK;
}

static rt_status read_row(mutants *all, table_row *row, rt_error *error) {
    RT_TRY(table_read(all->file, row, error));
    return row->text != NULL && all->rival_count > 0 ? check_rivals(all, row, error) : RT_OK;
}

rt_status mutants_read(mutants *all, mutant *next, rt_error *error) {
    *next = (mutant){.row = NULL};
    if (all->path == NULL) {
        return next_substitution(all, next, error);
    }
    table_row row = {.text = NULL};
    if (all->taken < all->sampled) {
        const sampled_row *kept = &all->sample[all->taken++];
        row = (table_row){kept->text, kept->key, kept->line, kept->is_too_wide};
    } else if (all->sampled == MUTANTS_SAMPLED) {
        RT_TRY(read_row(all, &row, error));
    }
    return row.text != NULL ? take_row(all, &row, next, error) : RT_OK;
}

static void note_row(mutants *all, const char *cell) {
    note_reference(all, cell);
    if ((notation_has_several_proteins(cell) || notation_needs_second_rules(cell)) &&
        notation_is_valid(cell)) {
        rules_keep_first(all->rules, "read some HGVS in another way");
    }
    bool kinds[2] = {false, false}; /* changed, unchanged */
    cell = notation_start(cell);
    for (written_change change; notation_next(&cell, &change);) {
        kinds[change.from == change.to] = true;
    }
    all->has_unchanged_sites |= kinds[0] && kinds[1];
}

static void find_rivals(mutants *all, const char *names) {
    all->key_column = table_key_column(all->file);
    all->rival_count = 0;
    for (int32_t column = -1; all->rival_count < MUTANTS_NAMES &&
                              (column = table_next_unused(all->file, names, column)) >= 0;) {
        all->rivals[all->rival_count++] = column;
    }
}

static rt_status open_table(mutants *all, const rt_observer *observer, rt_error *error) {
    const table_key key = {.names =
                               all->column != NULL
                                   ? all->column
                                   : "mutant|mutants|mutation|mutations|hgvs_pro|aa_substitutions",
                           .is_required = all->column != NULL,
                           .fits = notation_has_changes,
                           .may_fit = notation_may_be_mutant,
                           .rules = all->rules};
    const char usual = spool_has_suffix(all->output, ".tsv") ? '\t' : ',';
    RT_TRY(table_open(source_file(all->path), key, usual, observer, &all->file, error));
    table_join_by(all->file, rules_separator(all->rules, all->output, table_separator(all->file)));
    RT_TRY(table_drop_columns(all->file, "rt_method|rt_score", observer, error));
    all->header = table_header(all->file);
    all->separator = table_separator(all->file);
    find_rivals(all, key.names);
    return RT_OK;
}

static rt_status read_sample(mutants *all, rt_error *error) {
    all->sample = calloc(MUTANTS_SAMPLED, sizeof *all->sample);
    if (all->sample == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    for (all->sampled = 0; all->sampled < MUTANTS_SAMPLED;) {
        table_row row;
        RT_TRY(read_row(all, &row, error));
        if (row.text == NULL) {
            all->total = all->sampled;
            break;
        }
        note_row(all, row.key);
        sampled_row *kept = &all->sample[all->sampled++];
        *kept = (sampled_row){strdup(row.text), strdup(row.key), row.line, row.is_too_wide};
        if (kept->text == NULL || kept->key == NULL) {
            return RT_FAIL_MEMORY(error);
        }
    }
    return RT_OK;
}

/* Reads the rest of a regular file for its total, and starts again. */
static rt_status count_rows(mutants *all, rt_error *error) {
    if (all->sampled < MUTANTS_SAMPLED || !path_is_regular(all->path)) {
        return RT_OK;
    }
    for (all->total = all->sampled;; all->total++) {
        table_row row;
        RT_TRY(read_row(all, &row, error));
        if (row.text == NULL) {
            return mutants_rewind(all, error);
        }
        note_row(all, row.key);
    }
}

rt_status mutants_open(mutants *all, const rt_observer *observer, rt_error *error) {
    if (all->path == NULL) {
        all->separator = rules_own_separator(all->rules, all->output);
        all->header = "mutant";
        for (size_t i = 0; i < (size_t)all->wild_type->count * strlen(standard_letters); i++) {
            all->total += is_substitution(all->wild_type, i);
        }
        return RT_OK;
    }
    RT_TRY(open_table(all, observer, error));
    RT_TRY(read_sample(all, error));
    RT_TRY(count_rows(all, error));
    return check_offset(all, error);
}

rt_status mutants_rewind(mutants *all, rt_error *error) {
    mutants_close(all);
    all->file = NULL;
    all->sample = NULL;
    all->sampled = all->taken = 0;
    if (all->path == NULL) {
        return RT_OK;
    }
    RT_TRY(open_table(all, &driver_silence, error));
    return read_sample(all, error);
}

void mutants_close(mutants *all) {
    for (size_t i = 0; i < all->sampled; i++) {
        free(all->sample[i].text);
        free(all->sample[i].key);
    }
    free(all->sample);
    table_close(all->file);
}
