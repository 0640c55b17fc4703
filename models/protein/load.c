/* Declares a network's weights, whichever layout holds them. */
#include "formats/model_files.h"
#include "formats/word_list.h"
#include "layers/rope.h"
#include "layouts.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct loader {
    layout in;
    rt_checkpoint *checkpoint;
    rt_network *network;
    load_settings settings;
} loader;

bool protein_recognise(const rt_checkpoint *checkpoint) {
    layout found;
    return layout_find(checkpoint, &found);
}

#define ONE(name) ((const char *const[MOST_PARTS]){name})

/* `shape` is that of all the parts, joined. */
static const rt_stored *declare(const loader *from, int32_t place,
                                const char *const parts[MOST_PARTS], ending which, rt_shape shape,
                                rt_weight_use use, rt_precision precision) {
    full_name names[MOST_PARTS];
    int32_t count = 0;
    for (; count < MOST_PARTS && parts[count] != NULL; count++) {
        names[count] = layout_name(&from->in, place, parts[count], which);
    }
    if (count == 0) {
        return NULL;
    }
    shape.extent[0] /= count;
    return rt_store_weight(from->network->weights, from->checkpoint,
                           (const char *[]){names[0].text, names[1].text, names[2].text}, count,
                           shape, use, precision);
}

static const rt_stored *declare_plain(const loader *from, int32_t place,
                                      const char *const parts[MOST_PARTS], ending which,
                                      rt_shape shape) {
    return declare(from, place, parts, which, shape, RT_WEIGHT_ANY, RT_PRECISION_F32);
}

static affine declare_norm(const loader *from, int32_t place, const char *name, bool has_bias) {
    const rt_shape shape = RT_SHAPE(from->network->size.width);
    affine made;
    made.weight = declare_plain(from, place, ONE(name), WEIGHT, shape);
    made.bias = has_bias ? declare_plain(from, place, ONE(name), BIAS, shape) : NULL;
    return made;
}

static affine declare_dense(const loader *from, int32_t place, const char *const parts[MOST_PARTS],
                            int64_t outputs, int64_t inputs, rt_weight_use use) {
    const rt_network *network = from->network;
    const bool has_bias = network->size.architecture == ESM_2 || place == IN_HEAD;
    const rt_precision precision =
        place == IN_HEAD ? rt_precision_wider(network->precision) : network->precision;
    affine made;
    made.weight = declare(from, place, parts, WEIGHT, RT_SHAPE(outputs, inputs), use, precision);
    made.bias = has_bias ? declare_plain(from, place, parts, BIAS, RT_SHAPE(outputs)) : NULL;
    return made;
}

static void declare_block(const loader *from, int32_t layer, block *made) {
    const tensor_names *names = from->in.names;
    const dimensions *size = &from->network->size;
    const int64_t joined = size->heads * size->head_size;
    const bool centred = size->architecture != PROT_T5;
    const bool gated = size->architecture == ESM_C;
    made->attention_norm = declare_norm(from, layer, names->attention_norm, centred);
    made->query_key_value = declare_dense(from, layer, names->query_key_value, 3 * joined,
                                          size->width, RT_WEIGHT_LINEAR);
    made->query_norm = declare_norm(from, layer, names->query_norm, false);
    made->key_norm = declare_norm(from, layer, names->key_norm, false);
    made->output =
        declare_dense(from, layer, ONE(names->output), size->width, joined, RT_WEIGHT_LINEAR);
    made->feed_norm = declare_norm(from, layer, names->feed_norm, centred);
    made->up = declare_dense(from, layer, names->up, (gated ? 2 : 1) * size->inner, size->width,
                             gated ? RT_WEIGHT_GATED : RT_WEIGHT_LINEAR);
    made->down =
        declare_dense(from, layer, ONE(names->down), size->width, size->inner, RT_WEIGHT_LINEAR);
}

/* The last product stays in f32: it is small, and scores are differences of its results. As in
 * transformers, a matrix in the file is used even where the config calls it tied. */
static rt_status declare_language_head(const loader *from, rt_error *error) {
    const layout *in = &from->in;
    const tensor_names *names = in->names;
    rt_network *network = from->network;
    const dimensions *size = &network->size;
    network->head_dense = declare_dense(from, IN_HEAD, ONE(names->head_dense), size->width,
                                        size->width, RT_WEIGHT_LINEAR);
    network->head_norm = declare_norm(from, IN_HEAD, names->head_norm, true);
    const char *own = names->head_matrix != NULL ? names->head_matrix : names->head_output;
    const bool is_tied = names->head_matrix != NULL && from->settings.is_tied &&
                         layout_shape(in, IN_HEAD, own, WEIGHT) == NULL;
    const full_name matrix = is_tied ? layout_name(in, IN_BODY, names->embedding, WEIGHT)
                                     : layout_name(in, IN_HEAD, own, WEIGHT);
    const full_name bias = layout_name(in, IN_HEAD, names->head_output, BIAS);
    network->head_output.weight = rt_store_weight(
        network->weights, from->checkpoint, (const char *[]){matrix.text}, 1,
        RT_SHAPE(size->vocabulary, size->width), RT_WEIGHT_LINEAR, RT_PRECISION_F32);
    network->head_output.bias =
        declare_plain(from, IN_HEAD, ONE(names->head_output), BIAS, RT_SHAPE(size->vocabulary));
    network->tokens.has_head = true;
    RT_TRY(rt_store_check(network->weights, error));
    const full_name copy = layout_name(in, IN_HEAD, own, BIAS);
    return model_check_copy(from->checkpoint, bias.text, copy.text, error);
}

static void declare_contact_head(const loader *from) {
    const dimensions *size = &from->network->size;
    const char *name = from->in.names->contact;
    affine *made = &from->network->contact;
    made->weight =
        declare_plain(from, IN_BODY, ONE(name), WEIGHT, RT_SHAPE(1, size->layers * size->heads));
    made->bias = declare_plain(from, IN_BODY, ONE(name), BIAS, RT_SHAPE(1));
}

static const char contact_ending[] = "-contact-regression.pt";

/* The folder's only such file, or else a name for the message; in new memory. */
static char *find_contact_file(const char *folder) {
    char only[NAME_MAX + 1];
    int32_t count = 0;
    DIR *listing = opendir(folder);
    if (listing == NULL && errno == ENOMEM) {
        return NULL;
    }
    for (const struct dirent *entry; listing != NULL && (entry = readdir(listing)) != NULL;) {
        const char *found = strstr(entry->d_name, contact_ending);
        if (found != NULL && strcmp(found, contact_ending) == 0 && entry->d_name[0] != '.') {
            snprintf(only, sizeof only, "%s", entry->d_name);
            count++;
        }
    }
    if (listing != NULL) {
        closedir(listing);
    }
    char *name;
    return asprintf(&name, "%s/%s%s", folder, count == 1 ? only : "NAME",
                    count == 1 ? "" : contact_ending) >= 0
               ? name
               : NULL;
}

/* fair-esm keeps the contact head of NAME.pt in NAME-contact-regression.pt. The caller closes it.
 */
static rt_status open_contact_file(const loader *from, rt_checkpoint **companion, rt_error *error) {
    const char *path = rt_checkpoint_path(from->checkpoint);
    const char *suffix = strrchr(path, '.');
    const size_t stem =
        suffix != NULL && strchr(suffix, '/') == NULL ? (size_t)(suffix - path) : strlen(path);
    char *name = NULL;
    struct stat facts;
    if (stat(path, &facts) == 0 && S_ISDIR(facts.st_mode)) {
        name = find_contact_file(path);
    } else if (asprintf(&name, "%.*s%s", (int)stem, path, contact_ending) < 0) {
        name = NULL;
    }
    if (name == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    if (access(name, F_OK) != 0) {
        char *fault;
        const int size = asprintf(&fault, "contacts need %s, which is not there", name);
        free(name);
        from->network->contacts_fault = size >= 0 ? fault : NULL;
        return size >= 0 ? RT_OK : RT_FAIL_MEMORY(error);
    }
    const rt_status status = rt_checkpoint_open(name, companion, error);
    free(name);
    RT_TRY(status);
    declare_contact_head(&(loader){.in = {*companion, from->in.names, "", "", true, ""},
                                   .checkpoint = *companion,
                                   .network = from->network});
    char digest[RT_DIGEST_TEXT];
    RT_TRY(rt_store_check(from->network->weights, error));
    RT_TRY(model_refuse_unused(*companion, "", error, "a contact head"));
    RT_TRY(rt_checkpoint_digest(*companion, digest, error));
    return rt_checkpoint_depend(from->checkpoint, digest, sizeof digest, error);
}

/* A block's own frequencies, or else one of the names under which some versions of transformers
 * store them once. False past the last. */
static bool name_frequencies(const layout *in, int64_t layers, int32_t index, full_name *name) {
    static const char *const outside[] = {"rotary_emb.inv_freq", "rotary_embeddings.inv_freq"};
    if (index < layers) {
        *name = layout_name(in, index, in->names->frequencies, AS_IT_IS);
    } else if (index == layers) {
        snprintf(name->text, NAME_SIZE, "%s%s%s*.%s", in->wrapper, in->root, in->names->blocks,
                 in->names->frequencies);
    } else if (index <= layers + 2) {
        *name = layout_name(in, IN_BODY, outside[index - layers - 1], AS_IT_IS);
    }
    return index <= layers + 2;
}

/* The published frequencies were rounded to fp16, so stored ones come before computed ones. */
static rt_status find_frequencies(const loader *from, rt_error *error) {
    rt_network *network = from->network;
    rope_frequencies(network->size.head_size, (float)from->settings.rope_base,
                     network->frequencies);
    if (from->in.names->frequencies == NULL) {
        return RT_OK;
    }
    full_name first = {""};
    full_name name;
    for (int32_t i = 0; name_frequencies(&from->in, network->size.layers, i, &name); i++) {
        if (first.text[0] != '\0') {
            RT_TRY(model_check_copy(from->checkpoint, first.text, name.text, error));
        } else if (rt_checkpoint_shape(from->checkpoint, name.text) != NULL) {
            first = name;
            RT_TRY(rt_checkpoint_read(from->checkpoint, name.text,
                                      RT_SHAPE(network->size.head_size / 2), network->frequencies,
                                      error));
        }
    }
    return RT_OK;
}

/* T5's buckets: one for each short distance, then wider by the logarithm, on each side. */
static int64_t bucket_of(int64_t distance, int64_t buckets, int64_t reach) {
    const int64_t side = buckets / 2;
    const int64_t exact = side / 2;
    int64_t bucket = llabs(distance);
    if (bucket >= exact) {
        const double share =
            log((double)bucket / (double)exact) / log((double)reach / (double)exact);
        /* Where the product is whole, rounding must not leave it just below. */
        bucket = exact + (int64_t)(share * (double)(side - exact) + 1e-9);
        bucket = bucket < side ? bucket : side - 1;
    }
    return (distance > 0 ? side : 0) + bucket;
}

static rt_status declare_relative(const loader *from, rt_error *error) {
    rt_network *network = from->network;
    const int64_t heads = network->size.heads;
    const int64_t buckets = from->settings.buckets;
    const int64_t reach = from->settings.reach;
    const int64_t span = 2 * reach + 1;
    float *table = calloc((size_t)heads, (size_t)(span + buckets) * sizeof *table);
    if (table == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    float *stored = table + heads * span;
    const full_name name = layout_name(&from->in, 0, from->in.names->relative, AS_IT_IS);
    const rt_status status =
        rt_checkpoint_read(from->checkpoint, name.text, RT_SHAPE(buckets, heads), stored, error);
    for (int64_t i = 0; status == RT_OK && i < heads * span; i++) {
        table[i] = stored[bucket_of(i % span - reach, buckets, reach) * heads + i / span];
    }
    network->relative = rt_store_constant(network->weights, table, RT_SHAPE(heads, span),
                                          RT_WEIGHT_ANY, RT_PRECISION_F32);
    free(table);
    return status;
}

/* Heads for other tasks take the encoder's results, and so cannot change them. */
static rt_status refuse_unused(const loader *from, rt_error *error) {
    static const char other_heads[] =
        "classifier.* classification_head.* regressor.* regression_head.* head.* score.* "
        "qa_outputs.* crf.* fc.* fc[0-9].* linear.* mlp.* pooler.* dense.* out_proj.* loss*";
    static const char *const within_root[] = {
        [ESM_2] = "pooler.* embeddings.position_ids embeddings.position_embeddings.weight",
        [ESM_C] = "*.inv_freq", /* which the original computes anew */
        [PROT_T5] = "shared.weight decoder.* lm_head.weight",
    };
    const dimensions *size = &from->network->size;
    buffer harmless = {0};
    buffer_print(&harmless, "*._extra_state");
    const char *lists[] = {other_heads, within_root[size->architecture]};
    for (size_t i = 0; i < 2; i++) {
        for (char pattern[LISTED_WORD_SIZE]; word_list_next(&lists[i], pattern);) {
            buffer_print(&harmless, " %s %s%s%s", pattern, from->in.wrapper,
                         i == 0 ? "" : from->in.root, pattern);
        }
    }
    const rt_status status =
        harmless.failed ? RT_FAIL_MEMORY(error)
                        : model_refuse_unused(from->checkpoint, harmless.data, error,
                                              "%s with %" PRId64 " layers",
                                              architecture_name(size->architecture), size->layers);
    buffer_free(&harmless);
    return status;
}

static rt_status declare_encoder(const loader *from, rt_error *error) {
    const tensor_names *names = from->in.names;
    rt_network *network = from->network;
    const dimensions *size = &network->size;
    network->embedding = declare_plain(from, IN_BODY, ONE(layout_embedding(&from->in)), WEIGHT,
                                       RT_SHAPE(size->vocabulary, size->width));
    for (int32_t layer = 0; layer < size->layers; layer++) {
        declare_block(from, layer, &network->blocks[layer]);
    }
    network->final_norm =
        declare_norm(from, IN_BODY, names->final_norm, size->architecture == ESM_2);
    RT_TRY(rt_store_check(network->weights, error));
    return size->architecture == PROT_T5 ? declare_relative(from, error)
                                         : find_frequencies(from, error);
}

static void describe(rt_network *network) {
    const dimensions *size = &network->size;
    kit_network *tokens = &network->tokens;
    tokens->name = architecture_name(size->architecture);
    tokens->layers = size->layers;
    tokens->width = size->width;
    tokens->heads = size->heads;
    tokens->head_size = size->head_size;
    tokens->vocabulary = size->vocabulary;
    tokens->trained_length = trained_length(size->architecture);
    tokens->has_token_dropout = network->token_dropout;
    tokens->rope_frequencies = size->architecture != PROT_T5 ? network->frequencies : NULL;
}

static rt_status fill_network(const rt_load *request, rt_network *network,
                              rt_checkpoint **companion, rt_error *error) {
    loader from = {.checkpoint = request->checkpoint, .network = network};
    layout_find(request->checkpoint, &from.in);
    const tensor_names *names = from.in.names;
    RT_TRY(read_sizes(&from.in, network, &from.settings, error));
    if (from.settings.correction != NULL) {
        rt_checkpoint_note_correction(request->checkpoint, from.settings.correction);
    }
    describe(network);
    RT_TRY(vocabulary_read(request->checkpoint, network->size.architecture, from.settings.mask_id,
                           &network->tokens, error));
    network->blocks = calloc((size_t)network->size.layers, sizeof *network->blocks);
    if (network->blocks == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    RT_TRY(rt_store_create(network->device, "the weights", &network->weights, error));
    rt_store_rotate(network->weights, true);
    RT_TRY(declare_encoder(&from, error));

    const bool is_random = rt_checkpoint_random_name(request->checkpoint) != NULL;
    const bool embeds = strcmp(request->task, "embed") == 0;
    if (names->head_dense != NULL &&
        (is_random || !embeds ||
         layout_shape(&from.in, IN_HEAD, names->head_dense, WEIGHT) != NULL)) {
        RT_TRY(declare_language_head(&from, error));
    }
    RT_TRY(embeds ? RT_OK : network_require_head(&network->tokens, error));
    if (!embeds && names->head_matrix != NULL) {
        RT_TRY(model_note_own_head(
            request->checkpoint, layout_name(&from.in, IN_BODY, names->embedding, WEIGHT).text,
            layout_name(&from.in, IN_HEAD, names->head_matrix, WEIGHT).text, error));
    }
    if (names->contact != NULL &&
        (is_random || layout_shape(&from.in, IN_BODY, names->contact, WEIGHT) != NULL)) {
        declare_contact_head(&from);
    } else if (from.in.is_original) {
        RT_TRY(open_contact_file(&from, companion, error));
    }
    RT_TRY(rt_store_check(network->weights, error));
    network->tokens.contact_weight = network->contact.weight;
    network->tokens.contact_bias = network->contact.bias;
    network->tokens.contacts_fault = network->contacts_fault;
    RT_TRY(refuse_unused(&from, error));
    return rt_store_commit(network->weights, error);
}

rt_status protein_load(const rt_load *request, rt_network **network, rt_error *error) {
    rt_network *made = calloc(1, sizeof *made);
    if (made == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    network_start(&made->tokens, &protein_model, made, request);
    made->device = request->device;
    made->precision = request->precision;
    rt_checkpoint *companion = NULL;
    const rt_status status = fill_network(request, made, &companion, error);
    rt_checkpoint_close(companion);
    if (status != RT_OK) {
        protein_unload(made);
        return status;
    }
    *network = made;
    return RT_OK;
}

void protein_unload(rt_network *network) {
    rt_store_destroy(network->weights);
    free(network->blocks);
    network_free(&network->tokens);
    free(network->contacts_fault);
    free(network);
}
