#include "structures/counterparts.h"

enum {
    FIRST_LABEL = ' ',
    LAST_LABEL = '~',
    MOST_SIBLINGS = LAST_LABEL - FIRST_LABEL + 2,
    LONGEST_ID = 1024
};

/* The length of the structure's name, with which the chain's id starts */
static size_t name_size(const chain *of) { return strlen(of->id) - (of->has_siblings ? 2 : 0); }

/* Finds the chains NAME and NAME_LABEL for the name of `named`'s structure, and gives their number.
 */
static size_t find_structure(const chains *truth, const chain *named,
                             const chain *found[MOST_SIBLINGS]) {
    char id[LONGEST_ID + 3] = "";
    const size_t size = name_size(named);
    if (size > LONGEST_ID) {
        return 0;
    }
    memcpy(id, named->id, size);
    size_t count = (found[0] = chains_find(truth, id)) != NULL;
    id[size] = '_';
    for (int label = FIRST_LABEL; label <= LAST_LABEL; label++) {
        id[size + 1] = (char)label;
        const chain *each = chains_find(truth, id);
        if (each != NULL) {
            found[count++] = each;
        }
    }
    return count;
}

counterparts counterparts_of(const chains *predicted, const chains *truth) {
    const chain *found[MOST_SIBLINGS];
    counterparts finder = {predicted, truth, false};
    finder.ignores_names =
        chains_count(truth) == 1 ||
        (chains_at(truth, 0)->has_siblings &&
         find_structure(truth, chains_at(truth, 0), found) == chains_count(truth));
    for (size_t i = 0; finder.ignores_names && i < chains_count(predicted); i++) {
        finder.ignores_names = chains_find(truth, chains_at(predicted, i)->id) == NULL &&
                               find_structure(truth, chains_at(predicted, i), found) == 0;
    }
    return finder;
}

/* A single prediction is compared with a single true structure, whatever their names. */
static const chain *namesake_of(const counterparts *among, const chain *predicted) {
    const bool is_alone = chains_count(among->predicted) == 1 && chains_count(among->truth) == 1;
    return is_alone ? chains_at(among->truth, 0) : chains_find(among->truth, predicted->id);
}

counterpart counterpart_find_exact(const counterparts *among, const chain *predicted,
                                   int32_t *places) {
    counterpart found = {.truth = namesake_of(among, predicted)};
    const bool is_paired = found.truth != NULL && pair_exactly(predicted, found.truth, places);
    for (int32_t i = 0; is_paired && i < found.truth->count; i++) {
        found.residues.paired += places[i] >= 0;
    }
    return found;
}

/* Copies in a crystal differ in how many of their residues were seen, so a label counts for more
 * than a lower score. */
static rt_status choose_by_sequence(const chain *predicted, const chain *const *siblings,
                                    size_t count, int32_t *places, counterpart *best,
                                    rt_error *error) {
    counterpart labelled = {.truth = NULL};
    *best = (counterpart){.truth = siblings[0]};
    for (size_t i = 0; i < count; i++) {
        counterpart each = {.truth = siblings[i], .was_chosen = count > 1};
        RT_TRY(pair_residues(predicted, each.truth, places, &each.residues, error));
        if (pairing_is_convincing(each.residues, predicted, each.truth)) {
            *best = each.residues.score > best->residues.score ? each : *best;
            labelled =
                each.truth->label == predicted->label && predicted->label != 0 ? each : labelled;
        }
    }
    if (labelled.truth != NULL && labelled.residues.differing <= best->residues.differing &&
        2 * labelled.residues.score > best->residues.score) {
        *best = labelled;
    }
    return best->residues.paired > 0
               ? pair_residues(predicted, best->truth, places, &best->residues, error)
               : RT_OK;
}

rt_status counterpart_find(const counterparts *among, const chain *predicted, int32_t *places,
                           counterpart *found, rt_error *error) {
    *found = (counterpart){.truth = namesake_of(among, predicted)};
    RT_TRY(found->truth != NULL
               ? pair_residues(predicted, found->truth, places, &found->residues, error)
               : RT_OK);
    const bool is_same = found->residues.paired > 0 && found->residues.differing == 0;
    if (found->truth != NULL && (is_same || !found->truth->has_siblings)) {
        return RT_OK;
    }
    const chain *named = found->truth != NULL   ? found->truth
                         : among->ignores_names ? chains_at(among->truth, 0)
                                                : predicted;
    const chain *siblings[MOST_SIBLINGS];
    const size_t count = find_structure(among->truth, named, siblings);
    return count > 0 ? choose_by_sequence(predicted, siblings, count, places, found, error) : RT_OK;
}
