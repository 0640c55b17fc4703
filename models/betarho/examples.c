#include "examples.h"

#include "formats/names.h"
#include "structures/labels.h"
#include "structures/sources.h"
#include "training/saved_run.h"

#include <inttypes.h>

const rt_option option_frame_atoms =
    RT_OPTION("frame_atoms", .placeholder = "FILE",
              .help = "a table of C4' and the base's nitrogen, for a table of labels");

static void example_free(example *given) {
    rna_free(&given->chain);
    buffer_free(&given->frames);
}

void examples_free(examples *all) {
    for (example_set set = 0; set < SET_COUNT; set++) {
        for (uint64_t index = 0; index < examples_count(all, set); index++) {
            example_free(example_at(all, set, index));
        }
        buffer_free(&all->sets[set]);
    }
    hints_close(&all->told);
}

/* A PDB file's numbers may jump by convention, so there the chain must be broken too. */
static int64_t residues_before(const chain *from, int32_t index) {
    if (index == 0) {
        return 0;
    }
    const int64_t gap =
        (int64_t)chain_residue(from, index)->number - chain_residue(from, index - 1)->number - 1;
    const bool is_broken = point_distance(*chain_point(from, index, 0),
                                          *chain_point(from, index - 1, 0)) > CHAIN_LONGEST_STEP;
    return gap > 0 && (from->is_numbered_on || is_broken) ? gap : 0;
}

/* Residues that are left out become N, with no coordinates. False if it would be too long. */
static bool take_residues(const chain *from, example *made) {
    int64_t length = from->count;
    for (int32_t i = 0; i < from->count; i++) {
        length += residues_before(from, i);
    }
    for (int32_t i = 0; length <= CHAIN_MOST_RESIDUES && i < from->count; i++) {
        for (int64_t left = residues_before(from, i); left > 0; left--) {
            buffer_add(&made->chain.letters, "N", 1);
            buffer_add(&made->frames, &(true_frame){NO_POINT, NO_POINT, NO_POINT},
                       sizeof(true_frame));
        }
        const residue *own = chain_residue(from, i);
        buffer_add(&made->chain.letters, &own->letter, 1);
        buffer_add(&made->frames, &(true_frame){*chain_point(from, i, 0), own->base, own->sugar},
                   sizeof(true_frame));
    }
    buffer_add(&made->chain.letters, "", 1);
    buffer_add(&made->chain.id, from->id, strlen(from->id) + 1);
    made->chain.length = length <= CHAIN_MOST_RESIDUES ? (int32_t)length : 0;
    return made->chain.length > 0;
}

static point step_to(point from, point to) {
    return point_distance(from, to) < CHAIN_LONGEST_STEP
               ? (point){{to.at[0] - from.at[0], to.at[1] - from.at[1], to.at[2] - from.at[2]}}
               : NO_POINT;
}

/* Neither is missing, and they are not nearly in line. */
static bool make_a_plane(point a, point b) {
    const point zero = {{0}};
    const double sizes = point_distance(a, zero) * point_distance(b, zero);
    return fabs((double)a.at[0] * b.at[0] + (double)a.at[1] * b.at[1] + (double)a.at[2] * b.at[2]) <
           0.999 * sizes;
}

/* Turns the atoms into directions. Without them, those to the next and the last C1′ serve. It gives
 * how many residues have a frame. */
static int32_t make_frames(const example *made, bool has_atoms) {
    int32_t count = 0;
    for (int32_t i = 0; i < made->chain.length; i++) {
        true_frame *own = example_frame(made, i);
        const bool is_inner = i > 0 && i + 1 < made->chain.length;
        own->along = step_to(own->origin, has_atoms  ? own->along
                                          : is_inner ? own[1].origin
                                                     : NO_POINT);
        own->across = step_to(own->origin, has_atoms  ? own->across
                                           : is_inner ? own[-1].origin
                                                      : NO_POINT);
        if (!make_a_plane(own->along, own->across)) {
            own->along = own->across = NO_POINT;
        }
        count += point_is_known(own->along);
    }
    return count;
}

static rt_status make_example(examples *all, const chain *from, bool has_atoms, example *made,
                              rt_error *error) {
    const bool fits = take_residues(from, made);
    if (made->frames.failed || made->chain.letters.failed || made->chain.id.failed) {
        return RT_FAIL_MEMORY(error);
    }
    if (!fits || make_frames(made, has_atoms) == 0) {
        return RT_FAIL(error, RT_ERROR_INPUT, "'%.200s': %s", from->id,
                       !fits       ? "its numbers span over 9,999 residues"
                       : has_atoms ? "no residue has C1', C4' and its base's nitrogen"
                                   : "no three residues in a row have coordinates");
    }
    if (strpbrk(made->chain.letters.data, "ACGU") == NULL) {
        return RT_FAIL(error, RT_ERROR_INPUT, "'%.200s': none of its bases is known", from->id);
    }
    RT_TRY(hints_find_pairs(&all->told, &made->chain, error));
    features own = {0};
    const rt_status status = features_read(&all->told, &made->chain, &own, error);
    all->features |= own.kinds;
    features_count(&own, all->having);
    features_free(&own);
    return status;
}

/* Chains of one sequence go to one set. */
static rt_status add_example(examples *all, const recipe *given, const chain *from, bool has_atoms,
                             skips *skipped, rt_error *error) {
    example made = {.chain.length = 0};
    rt_status status = make_example(all, from, has_atoms, &made, error);
    if (status == RT_OK) {
        const bool is_held =
            trainer_holds_out(given, hash_of(made.chain.letters.data, made.chain.letters.size));
        buffer *set = &all->sets[is_held ? SET_VALIDATION : SET_TRAINING];
        buffer_add(set, &made, sizeof made);
        status = set->failed ? RT_FAIL_MEMORY(error) : RT_OK;
    }
    if (status != RT_OK) {
        example_free(&made);
    }
    const rt_error cause = *error;
    return status == RT_ERROR_INPUT ? skips_add(skipped, error, "%s", cause.message) : status;
}

static int by_length(const void *first, const void *second) {
    const rna *a = &((const example *)first)->chain;
    const rna *b = &((const example *)second)->chain;
    return a->length != b->length ? a->length - b->length : strcmp(a->id.data, b->id.data);
}

static rt_status sort_and_digest(examples *all, rt_error *error) {
    digest sum = {{0}};
    RT_TRY(all->told.folder != NULL ? hints_digest(&all->told, all->digest, error) : RT_OK);
    for (example_set set = 0; set < SET_COUNT; set++) {
        if (examples_count(all, set) > 0) {
            qsort(all->sets[set].data, examples_count(all, set), sizeof(example), by_length);
        }
        for (uint64_t index = 0; index < examples_count(all, set); index++) {
            const example *each = example_at(all, set, index);
            const digest before = sum;
            const digest_part parts[] = {{&before, sizeof before},
                                         {all->digest, sizeof all->digest},
                                         {each->chain.letters.data, each->chain.letters.size},
                                         {each->frames.data, each->frames.size},
                                         {each->chain.partners.data, each->chain.partners.size}};
            RT_TRY(digest_of(parts, sizeof parts / sizeof *parts, &sum, error));
        }
    }
    digest_text(&sum, all->digest);
    return RT_OK;
}

static rt_status read_all(examples *all, chains *found, const recipe *given, const rt_job *job,
                          rt_error *error) {
    skips skipped = skips_for(job, "train");
    skips parts = skipped; /* rows and files, which are not counted among the chains */
    const char *atoms = recipe_setting(job, &option_frame_atoms).text;
    RT_TRY(hints_open(&all->told, job, "train", ID_WORD, &skipped, error));
    RT_TRY(structures_read(given->data, found, &parts, error));
    RT_TRY(atoms != NULL ? labels_read_frame_atoms(atoms, found, &parts, error) : RT_OK);
    for (size_t index = 0; index < chains_count(found); index++) {
        RT_TRY(add_example(all, given, chains_at(found, index), found->has_frame_atoms, &skipped,
                           error));
    }
    RT_TRY(skips_conclude(&skipped, chains_count(found) - skipped.count, "chains", given->data,
                          error));
    if (all->features == 0 && (all->told.folder != NULL || all->told.path != NULL)) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: it has nothing under any chain's id",
                       all->told.path != NULL ? all->told.path : all->told.folder);
    }
    const uint64_t count = chains_count(found) - skipped.count;
    for (int32_t kind = 0; kind < KIND_COUNT; kind++) {
        if (all->having[kind] > 0 && all->having[kind] < count) {
            rt_say(job->observer, RT_WARNING, "only %" PRIu64 " of %" PRIu64 " chains have %s",
                   all->having[kind], count, betarho_kinds[kind]);
        }
    }
    if (!found->has_frame_atoms) {
        rt_say(job->observer, RT_NOTE,
               "with only C1' atoms, each residue's frame comes from its neighbours");
    }
    return sort_and_digest(all, error);
}

/* Whether the run that is to be resumed learned from other examples than these */
static rt_status has_other_data(const examples *all, const recipe *given, bool *has,
                                rt_error *error) {
    json_t *identity;
    RT_TRY(saved_run_identity(given, &identity, error));
    const char *saved = json_string_value(json_object_get(identity, "data"));
    *has = saved != NULL && strcmp(saved, all->digest) != 0;
    json_decref(identity);
    return RT_OK;
}

/* A run that rt 0.1.0 began goes on with the residues that it read. */
rt_status examples_read(examples *all, const recipe *given, const rt_job *job, rt_error *error) {
    chains found = {.has_frame_atoms = false};
    bool reads_again = false;
    rt_status status = read_all(all, &found, given, job, error);
    if (status == RT_OK && found.has_inferred_residues) {
        status = has_other_data(all, given, &reads_again, error);
    }
    if (reads_again) {
        rt_say(job->observer, RT_NOTE,
               "the run began with other data; reading it as rt 0.1.0 did, which left out some "
               "modified residues");
        chains_free(&found);
        examples_free(all);
        found = (chains){.needs_names_or_atoms = true};
        *all = (examples){.features = 0};
        status = read_all(all, &found, given, job, error);
    }
    chains_free(&found);
    return status;
}
