/* The loop _atom_site of an mmCIF file, by the syntax of CIF 1.1. It is read as a stream, and the
 * other categories are passed over. Chains and residues go by their authors' names, as in PDB. */
#include "structures/residues.h"

#include <ctype.h>
#include <strings.h>

typedef enum token_kind { END, VALUE, TAG, LOOP, BLOCK } token_kind;

typedef struct lexer {
    rt_text *text;
    residue_reader *file;
    char *rest; /* of the line; NULL at the file's end */
    token_kind kind;
    const char *word; /* lasts until the next; empty for the values . and ? */
} lexer;

static const char blanks[] = " \t\x1A";

/* A text field lies between two lines that start with a semicolon. No atom's value is one. */
static rt_status next_line(lexer *from, bool *was_text, rt_error *error) {
    RT_TRY(rt_text_read(from->text, &from->rest, error));
    *was_text = from->rest != NULL && from->rest[0] == ';';
    if (!*was_text) {
        return RT_OK;
    }
    do {
        RT_TRY(rt_text_read(from->text, &from->rest, error));
        if (from->rest == NULL) {
            return residues_fail(from->file, "the file ends in a text that a ';' opened", error);
        }
    } while (from->rest[0] != ';');
    from->rest++;
    return RT_OK;
}

/* A quote closes a value only before a blank, so that 'C1'' is C1'. */
static void take_quoted(lexer *from) {
    const char quote = *from->rest++;
    from->kind = VALUE;
    from->word = from->rest;
    while (from->rest[0] != '\0' &&
           (from->rest[0] != quote || strchr(blanks, from->rest[1]) == NULL)) {
        from->rest++;
    }
}

static void take_word(lexer *from) {
    const char *word = from->rest;
    const size_t size = strcspn(word, blanks);
    from->rest += size;
    from->word = size == 1 && (word[0] == '.' || word[0] == '?') ? "" : word;
    from->kind = word[0] == '_'                                    ? TAG
                 : size < 5 || word[4] != '_'                      ? VALUE
                 : size == 5 && strncasecmp(word, "loop_", 5) == 0 ? LOOP
                 : strncasecmp(word, "data_", 5) == 0              ? BLOCK
                                                                   : VALUE;
}

static rt_status next_token(lexer *from, rt_error *error) {
    from->word = "";
    from->kind = END;
    while (from->rest != NULL && strchr("#", *(from->rest += strspn(from->rest, blanks))) != NULL) {
        bool was_text;
        RT_TRY(next_line(from, &was_text, error));
        if (was_text) {
            from->kind = VALUE;
            return RT_OK;
        }
    }
    if (from->rest != NULL) {
        (*from->rest == '\'' || *from->rest == '"' ? take_quoted : take_word)(from);
        const bool is_last = *from->rest == '\0';
        *from->rest = '\0';
        from->rest += !is_last;
    }
    return RT_OK;
}

/* The atoms */

/* Each of the author's is followed by the column that stands in for it. */
typedef enum column {
    ATOM,
    LABEL_ATOM,
    RESIDUE,
    LABEL_RESIDUE,
    CHAIN,
    LABEL_CHAIN,
    NUMBER,
    LABEL_NUMBER,
    X,
    Y,
    Z,
    GROUP,
    INSERTION,
    MODEL,
    COLUMN_COUNT
} column;
static const char *const column_names[COLUMN_COUNT] = {
    "auth_atom_id",  "label_atom_id", "auth_comp_id",      "label_comp_id",     "auth_asym_id",
    "label_asym_id", "auth_seq_id",   "label_seq_id",      "Cartn_x",           "Cartn_y",
    "Cartn_z",       "group_PDB",     "pdbx_PDB_ins_code", "pdbx_PDB_model_num"};

enum { MOST_COLUMNS = 256, VALUE_TEXT = 40 };

typedef struct atom_loop {
    uint8_t columns[MOST_COLUMNS]; /* COLUMN_COUNT for one that is not read */
    int32_t width;
    char values[COLUMN_COUNT][VALUE_TEXT];
    char last_model[VALUE_TEXT], last_unit[VALUE_TEXT];
} atom_loop;

static const char *value_of(const atom_loop *loop, column authors) {
    return loop->values[authors + (loop->values[authors][0] == '\0')];
}

/* A standard uncertainty in brackets may follow it. */
static bool read_number(const char *text, double *number) {
    char *end;
    *number = strtod(text, &end);
    return end != text && end == text + strspn(text, "+-.0123456789eE") &&
           (*end == '\0' || *end == '(') && fabs(*number) < 1e8;
}

/* A polymer and each ligand have a label_asym_id of their own, so a new one stands for a TER. */
static void mark_boundaries(residue_reader *file, atom_loop *loop) {
    if (strcmp(loop->last_model, loop->values[MODEL]) != 0) {
        residues_end_model(file);
    } else if (loop->last_unit[0] != '\0' &&
               strcmp(loop->last_unit, loop->values[LABEL_CHAIN]) != 0) {
        residues_end_polymer(file);
    }
    memcpy(loop->last_model, loop->values[MODEL], VALUE_TEXT);
    memcpy(loop->last_unit, loop->values[LABEL_CHAIN], VALUE_TEXT);
}

/* Without the column group_PDB, it goes by the residue's name. */
static bool is_hetero(const atom_loop *loop) {
    const char *name = value_of(loop, RESIDUE);
    return loop->values[GROUP][0] != '\0'
               ? toupper((unsigned char)loop->values[GROUP][0]) == 'H'
               : chain_letter_named(name) == 0 &&
                     strcmp(name, amino_acid_name(amino_acid_letter(name))) != 0;
}

static rt_status take_row(residue_reader *file, atom_loop *loop, rt_error *error) {
    double numbers[4];
    if (!read_number(loop->values[X], &numbers[0]) || !read_number(loop->values[Y], &numbers[1]) ||
        !read_number(loop->values[Z], &numbers[2])) {
        return residues_fail(file, "the atom's Cartn_x, Cartn_y and Cartn_z are not three numbers",
                             error);
    }
    if (strlen(value_of(loop, CHAIN)) >= CHAIN_LABEL_TEXT) {
        return residues_fail(file, "a chain's name has over 15 characters", error);
    }
    mark_boundaries(file, loop);
    RT_TRY(residues_enter_chain(file, value_of(loop, CHAIN), error));
    if (!residues_want(file, value_of(loop, ATOM))) {
        return RT_OK;
    }
    if (!read_number(value_of(loop, NUMBER), &numbers[3])) {
        return is_hetero(loop) && value_of(loop, NUMBER)[0] == '\0'
                   ? RT_OK
                   : residues_fail(file, "the atom's residue has no number", error);
    }
    const char insertion = loop->values[INSERTION][0];
    const atom_site site = {
        value_of(loop, ATOM), value_of(loop, RESIDUE),
        (int32_t)numbers[3],  (char)(insertion != '\0' ? insertion : ' '),
        is_hetero(loop),      {{(float)numbers[0], (float)numbers[1], (float)numbers[2]}}};
    return residues_add(file, &site, error);
}

static const char category[] = "_atom_site.";

static bool is_atom_tag(const lexer *from) {
    return from->kind == TAG && strncasecmp(from->word, category, strlen(category)) == 0;
}

static rt_status read_tags(lexer *from, atom_loop *loop, rt_error *error) {
    while (from->kind == TAG) {
        if (loop->width == MOST_COLUMNS) {
            return residues_fail(from->file, "_atom_site has over 256 columns", error);
        }
        column found = is_atom_tag(from) ? 0 : COLUMN_COUNT;
        while (found < COLUMN_COUNT &&
               strcasecmp(from->word + strlen(category), column_names[found]) != 0) {
            found++;
        }
        loop->columns[loop->width++] = (uint8_t)found;
        RT_TRY(next_token(from, error));
    }
    return RT_OK;
}

static rt_status read_atoms(lexer *from, rt_error *error) {
    atom_loop loop = {.width = 0};
    RT_TRY(read_tags(from, &loop, error));
    residues_end_model(from->file);
    int32_t at = 0;
    while (from->kind == VALUE) {
        const size_t size = strlen(from->word) + 1;
        if (loop.columns[at] < COLUMN_COUNT && size > VALUE_TEXT) {
            return residues_fail(from->file, "an atom's value has over 39 characters", error);
        }
        if (loop.columns[at] < COLUMN_COUNT) {
            memcpy(loop.values[loop.columns[at]], from->word, size);
        }
        at = at + 1 < loop.width ? at + 1 : 0;
        RT_TRY(at == 0 ? take_row(from->file, &loop, error) : RT_OK);
        RT_TRY(next_token(from, error));
    }
    return at == 0 ? RT_OK : residues_fail(from->file, "the last atom's row is cut short", error);
}

rt_status mmcif_parse(rt_text *text, char *line, residue_reader *file, rt_error *error) {
    lexer from = {text, file, line, END, ""};
    bool has_atoms = false;
    RT_TRY(next_token(&from, error));
    while (from.kind != END) {
        const bool starts_loop = from.kind == LOOP;
        RT_TRY(next_token(&from, error));
        if (starts_loop && is_atom_tag(&from)) {
            RT_TRY(has_atoms
                       ? residues_fail(
                             file, "a second structure starts here; give each a file of its own",
                             error)
                       : RT_OK);
            has_atoms = true;
            RT_TRY(read_atoms(&from, error));
        }
    }
    return has_atoms ? RT_OK
                     : residues_fail(file, "this mmCIF ends with no loop of _atom_site", error);
}
