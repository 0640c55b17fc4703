#include "structures/residues.h"

#include <inttypes.h>

enum { LONGEST_LINE = 1 << 16, MOST_CHAINS = 10000, NAME_TEXT = 8 };

/* The atoms that place a nucleotide, and those that show a modified one's parent base. An amino
 * acid's backbone takes the first three places. */
typedef enum atom { C1, C4, N1, N9, O4, N4, O6, N6, ATOM_COUNT, CENTRE = C1 } atom;
static const char *const nucleotide_atoms[ATOM_COUNT] = {"C1'", "C4'", "N1", "N9",
                                                         "O4",  "N4",  "O6", "N6"};
static const char *const backbone_atoms[ATOM_COUNT] = {"CA", "C", "N"};

typedef struct monomer {
    int32_t chain; /* its place among the labels */
    char insertion, name[NAME_TEXT];
    int32_t number, model;
    bool is_hetero, is_after_end; /* of its chain's polymer */
    bool is_kept;
    size_t order; /* in the file; of a residue that is linked to a neighbour, the neighbour's */
    point atoms[ATOM_COUNT];
} monomer;

typedef struct chain_label {
    char text[CHAIN_LABEL_TEXT];
    int32_t length; /* in this model */
    bool has_ended;
    size_t place;        /* in the set, plus 1; or 0 */
    int32_t model, next; /* while its chain is filled: the next residue to look at in that model */
} chain_label;

struct residue_reader {
    const char *path;
    rt_text *text;
    chains *set;
    buffer found; /* of monomer; until they are linked, also those that may be ligands */
    buffer labels;
    monomer current;
    bool has_current, has_long_chain, has_doubtful, has_chain_in_model;
    int32_t last_chain; /* of any atom */
    int32_t model;
};

static chain_label *label_at(const residue_reader *file, int32_t index) {
    return (chain_label *)(void *)file->labels.data + index;
}

static int32_t label_count(const residue_reader *file) {
    return (int32_t)(file->labels.size / sizeof(chain_label));
}

/* Which residues belong to a chain */

static bool is_named(const monomer *given, const char *prefix, const char *letters) {
    const char *rest = given->name + strlen(prefix);
    return strncmp(given->name, prefix, strlen(prefix)) == 0 && rest[0] != '\0' &&
           strchr(letters, rest[0]) != NULL && rest[1 + strspn(rest + 1, "35")] == '\0';
}

static bool has(const monomer *given, atom which) { return point_is_known(given->atoms[which]); }

static bool has_base(const monomer *given) { return has(given, N1) || has(given, N9); }

static bool has_backbone(const monomer *given) { return has(given, C4) && has(given, N1); }

static bool is_dna(const monomer *given) {
    return is_named(given, "D", "ACGTUI") || is_named(given, "", "T");
}

/* The parent of a common modified nucleotide, by its name in the wwPDB's dictionary; or 0. */
static char modified_letter(const monomer *given) {
    static const char *const names[] = {
        "A 1MA 2MA 6MA 6MZ A2M MA6 MIA T6A 6IA A23 ", "C 5MC OMC 4OC 4AC CCC CBV ",
        "G 1MG 2MG 7MG G7M M2G OMG YG YYG QUO ", "U PSU H2U 5MU 4SU OMU UR3 5BU 5IU "};
    char word[sizeof given->name + 2];
    snprintf(word, sizeof word, " %s ", given->name);
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        if (strstr(names[i], word) != NULL) {
            return names[i][0];
        }
    }
    return 0;
}

static char letter_of(const residue_reader *file, const monomer *given) {
    if (file->set->is_protein) {
        return (char)(amino_acid_letter(given->name) != 0 ? amino_acid_letter(given->name) : 'X');
    }
    const char named = chain_letter_named(given->name + is_named(given, "D", "ACGTU"));
    if (named != 0) {
        return named;
    }
    if (!has_base(given) && modified_letter(given) != 0) {
        file->set->differs_from_first = true;
        if (!file->set->reads_as_first) {
            return modified_letter(given);
        }
    }
    if (has(given, N9)) {
        return (char)(has(given, O6) ? 'G' : has(given, N6) ? 'A' : 'N');
    }
    return (char)(has(given, O4) ? 'U' : has(given, N4) ? 'C' : 'N');
}

/* Sugars and many ligands have an atom called C1′ too, but no base. */
static bool is_surely_rna(const monomer *given) {
    return !is_dna(given) &&
           (!given->is_hetero || (!given->is_after_end && has(given, C4) && has_base(given)));
}

/* Calcium is called CA too, and a standard amino acid that is listed as HETATM is often a ligand.
 */
static bool is_surely_protein(const monomer *given) {
    const char letter = amino_acid_letter(given->name);
    if (!given->is_hetero) {
        return letter != 0 || strcmp(given->name, "UNK") == 0 || has_backbone(given);
    }
    return !given->is_after_end && letter != 0 && strcmp(given->name, amino_acid_name(letter)) != 0;
}

/* Taking atoms */

static void end_residue(residue_reader *file) {
    monomer *current = &file->current;
    if (file->has_current && has(current, CENTRE)) {
        chain_label *label = label_at(file, current->chain);
        current->is_after_end = label->has_ended;
        current->is_kept = (file->set->is_protein ? is_surely_protein : is_surely_rna)(current);
        current->order = file->found.size / sizeof *current;
        buffer_add(&file->found, current, sizeof *current);
        file->has_doubtful |= !current->is_kept;
        file->has_chain_in_model |= current->is_kept;
        file->set->has_met_molecule |= current->is_kept;
        file->has_long_chain |= ++label->length > CHAIN_MOST_RESIDUES;
    }
    file->has_current = false;
}

rt_status residues_fail(const residue_reader *file, const char *cause, rt_error *error) {
    return RT_FAIL(error, RT_ERROR_INPUT, "%s:%" PRIu64 ": %s", file->path,
                   rt_text_line_number(file->text), cause);
}

/* Limits are checked while reading, so that a file far past one is refused quickly. */
static rt_status check_limits(const residue_reader *file, rt_error *error) {
    if (file->has_long_chain) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: a chain has over %d residues", file->path,
                       CHAIN_MOST_RESIDUES);
    }
    if (file->model + file->has_chain_in_model > CHAIN_MOST_CONFORMERS) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: it has over %d models", file->path,
                       CHAIN_MOST_CONFORMERS);
    }
    return file->found.failed ? RT_FAIL_MEMORY(error) : RT_OK;
}

/* The search starts at the last chain, since a file lists them in turn. */
rt_status residues_enter_chain(residue_reader *file, const char *label, rt_error *error) {
    const int32_t count = label_count(file);
    for (int32_t i = 0; i < count; i++) {
        const int32_t index = (file->last_chain + i) % count;
        if (strcmp(label_at(file, index)->text, label) == 0) {
            file->last_chain = index;
            return RT_OK;
        }
    }
    if (count == MOST_CHAINS) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: it has over %d chains", file->path, MOST_CHAINS);
    }
    chain_label added = {.length = 0};
    snprintf(added.text, sizeof added.text, "%s", label);
    buffer_add(&file->labels, &added, sizeof added);
    file->last_chain = count;
    return file->labels.failed ? RT_FAIL_MEMORY(error) : RT_OK;
}

static atom atom_named(const residue_reader *file, const char *name) {
    const char *const *names = file->set->is_protein ? backbone_atoms : nucleotide_atoms;
    atom which = 0;
    while (which < ATOM_COUNT && (names[which] == NULL || strcmp(name, names[which]) != 0)) {
        which++;
    }
    return which;
}

bool residues_want(const residue_reader *file, const char *name) {
    return atom_named(file, name) != ATOM_COUNT;
}

rt_status residues_add(residue_reader *file, const atom_site *site, rt_error *error) {
    monomer *current = &file->current;
    if (!file->has_current || current->chain != file->last_chain ||
        current->number != site->number || current->insertion != site->insertion) {
        end_residue(file);
        *current = (monomer){file->last_chain, site->insertion, .number = site->number,
                             .model = file->model, .is_hetero = site->is_hetero};
        snprintf(current->name, sizeof current->name, "%s", site->residue);
        for (atom each = 0; each < ATOM_COUNT; each++) {
            current->atoms[each] = NO_POINT;
        }
        file->has_current = true;
    }
    const atom which = atom_named(file, site->name);
    if (which != ATOM_COUNT && !has(current, which)) {
        current->atoms[which] = site->at;
    }
    return check_limits(file, error);
}

void residues_end_polymer(residue_reader *file) {
    end_residue(file);
    if (label_count(file) > 0) {
        label_at(file, file->last_chain)->has_ended = true;
    }
}

void residues_end_model(residue_reader *file) {
    end_residue(file);
    for (int32_t i = 0; i < label_count(file); i++) {
        label_at(file, i)->has_ended = false;
        label_at(file, i)->length = 0;
    }
    file->model += file->has_chain_in_model;
    file->has_chain_in_model = false;
}

/* Residues that only their place shows to be part of a chain: a modified one without its
 * base's atoms, one that is listed after a TER, and a deoxynucleotide. */

static int by_number(const void *first, const void *second) {
    const monomer *a = first;
    const monomer *b = second;
    return a->model != b->model           ? a->model - b->model
           : a->chain != b->chain         ? a->chain - b->chain
           : a->number != b->number       ? a->number - b->number
           : a->insertion != b->insertion ? a->insertion - b->insertion
                                          : (a->order > b->order) - (a->order < b->order);
}

static int by_order(const void *first, const void *second) {
    const size_t a = ((const monomer *)first)->order;
    const size_t b = ((const monomer *)second)->order;
    return a != b ? (a > b) - (a < b) : by_number(first, second);
}

static bool may_be_neighbours(const monomer *given, const monomer *neighbour) {
    return neighbour->is_kept && neighbour->model == given->model &&
           neighbour->chain == given->chain &&
           (given->number != neighbour->number || neighbour->insertion != given->insertion);
}

/* Ligands are listed after the TER and numbered on from the chain, and may lie beside its end. */
static bool continues_rna(const monomer *given, const monomer *neighbour) {
    const int32_t step = given->number - neighbour->number;
    const bool is_near =
        point_distance(given->atoms[C1], neighbour->atoms[C1]) < CHAIN_LONGEST_STEP;
    const bool is_modified = modified_letter(given) != 0;
    if (!given->is_after_end || !given->is_hetero) {
        return is_modified || (is_near && (abs(step) <= 1 || !is_dna(given)));
    }
    return is_near && abs(step) <= 1 && (is_modified || step <= 0);
}

/* Bonded residues' CA atoms are 3.8 Å apart. */
static bool continues_protein(const monomer *given, const monomer *neighbour) {
    static const double longest_step = 4.3;
    const bool is_amino_acid = given->is_hetero
                                   ? amino_acid_letter(given->name) != 0 || has_backbone(given)
                                   : strcmp(given->name, "CA") != 0;
    return is_amino_acid &&
           point_distance(given->atoms[CENTRE], neighbour->atoms[CENTRE]) < longest_step;
}

static void link_to(const residue_reader *file, monomer *given, const monomer *neighbour) {
    chains *set = file->set;
    if (!given->is_kept && may_be_neighbours(given, neighbour) &&
        (set->is_protein ? continues_protein : continues_rna)(given, neighbour)) {
        set->differs_from_first = true;
        given->is_kept = !set->reads_as_first;
        given->order = neighbour->order;
    }
}

/* Keeps those that continue a chain, in their places by number, and drops the other doubtful ones.
 */
static void link_residues(residue_reader *file) {
    monomer *monomers = (monomer *)(void *)file->found.data;
    const size_t count = file->found.size / sizeof *monomers;
    qsort(monomers, count, sizeof *monomers, by_number);
    for (size_t i = 1; i < count; i++) {
        link_to(file, &monomers[i], &monomers[i - 1]);
    }
    for (size_t i = count - 1; i > 0; i--) {
        link_to(file, &monomers[i - 1], &monomers[i]);
    }
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        monomers[kept] = monomers[i];
        kept += monomers[i].is_kept;
    }
    qsort(monomers, kept, sizeof *monomers, by_order);
    file->found.size = kept * sizeof *monomers;
}

/* Making chains */

static rt_status add_residue(const residue_reader *file, chain *to, const monomer *given,
                             rt_error *error) {
    static const double longest_bond = 2;
    RT_TRY(chain_insert(to, to->count, given->number, letter_of(file, given), error));
    residue *added = chain_residue(to, to->count - 1);
    const point nitrogen = given->atoms[has(given, N9) ? N9 : N1];
    added->insertion = (char)(given->insertion != ' ' ? given->insertion : 0);
    added->sugar = given->atoms[C4];
    /* Pseudouridine's N1 is not bonded to the sugar. */
    added->base = point_distance(nitrogen, given->atoms[C1]) < longest_bond ? nitrogen : NO_POINT;
    return RT_OK;
}

static rt_status place_residue(const residue_reader *file, const monomer *given, rt_error *error) {
    chain_label *label = label_at(file, given->chain);
    chain *to = chains_at(file->set, label->place - 1);
    label->next = given->model == label->model ? label->next : 0;
    label->model = given->model;
    RT_TRY(given->model == 0 ? add_residue(file, to, given, error) : RT_OK);
    while (label->next < to->count && chain_residue(to, label->next)->number != given->number) {
        label->next++;
    }
    if (label->next == to->count ||
        chain_residue(to, label->next)->letter != letter_of(file, given)) {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "%s: residue %d of model %d is not in the first model; give each sequence a "
                       "file of its own",
                       file->path, given->number, given->model + 1);
    }
    *chain_point(to, label->next++, given->model) = given->atoms[CENTRE];
    return RT_OK;
}

static rt_status add_chain(const residue_reader *file, chain_label *label, const char *id,
                           bool has_siblings, int32_t models, rt_error *error) {
    char chain_id[1024];
    snprintf(chain_id, sizeof chain_id, has_siblings ? "%s_%s" : "%s", id, label->text);
    chain *added;
    RT_TRY(chains_add(file->set, chain_id, models, &added, error));
    memcpy(added->label, label->text, sizeof added->label);
    added->has_siblings = has_siblings;
    file->set->has_long_labels |= strlen(label->text) != 1;
    label->place = chains_count(file->set);
    return RT_OK;
}

static rt_status make_chains(const residue_reader *file, const char *id, rt_error *error) {
    const monomer *monomers = (const monomer *)(const void *)file->found.data;
    const size_t count = file->found.size / sizeof *monomers;
    if (count == 0) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: found no %s", file->path,
                       file->set->is_protein ? "amino acid with a CA atom"
                                             : "RNA residue with a C1' atom");
    }
    bool has_several = false;
    int32_t models = 0;
    for (size_t i = 0; i < count; i++) {
        has_several = has_several || monomers[i].chain != monomers[0].chain;
        models = monomers[i].model < models ? models : monomers[i].model + 1;
    }
    for (size_t i = 0; i < count; i++) {
        chain_label *label = label_at(file, monomers[i].chain);
        RT_TRY(label->place == 0 ? add_chain(file, label, id, has_several, models, error) : RT_OK);
        RT_TRY(place_residue(file, &monomers[i], error));
    }
    return RT_OK;
}

static rt_status read_chains(residue_reader *file, const char *id, rt_error *error) {
    char *line;
    RT_TRY(pdb_parse(file->text, file, &line, error));
    if (line != NULL) {
        file->set->differs_from_first = true;
        RT_TRY(file->set->reads_as_first
                   ? residues_fail(file, "this is mmCIF, which rt 0.1.0 did not read", error)
                   : mmcif_parse(file->text, line, file, error));
    }
    end_residue(file);
    RT_TRY(check_limits(file, error));
    if (file->has_doubtful) {
        link_residues(file);
    }
    return make_chains(file, id, error);
}

rt_status residues_read(const char *path, const char *id, chains *set, rt_error *error) {
    residue_reader file = {.path = path, .set = set};
    const size_t before = chains_count(set);
    RT_TRY(rt_text_open(path, LONGEST_LINE, &file.text, error));
    const rt_status status = read_chains(&file, id, error);
    if (status != RT_OK) {
        chains_keep(set, before);
    }
    rt_text_close(file.text);
    buffer_free(&file.found);
    buffer_free(&file.labels);
    return status;
}
