/* Models of token sequences. A model gives its sizes, weights, tokenizer and block. The kit then
 * loads it, packs sequences into batches, and supplies the tasks `embed`, `logits` and `score`,
 * with shards, resumption, benchmarks and estimates. docs/plugins.md walks through an example. */
#ifndef RT_KIT_TOKENS_H
#define RT_KIT_TOKENS_H

#include "rt/kit/plugin.h"
#include "rt/kit/weights.h"

typedef struct kit_token_model kit_token_model;

/* It chooses the standard letters, and the words in messages. */
typedef enum kit_molecule { KIT_PROTEIN = 0, KIT_DNA = 1, KIT_RNA = 2 } kit_molecule;

/* What the tasks know of a loaded model. Only the kit allocates one, so it may grow. */
typedef struct kit_network {
    kit_weights *weights;
    const kit_token_model *type;
    void *model; /* the model's own struct */
    rt_device *device;
    rt_precision precision;

    /* The model's `declare` sets these. */
    const char *name; /* static, for messages */
    int64_t layers, width, heads, head_size, vocabulary;

    /* It sets those of the following that apply. */
    kit_molecule molecule;
    int64_t most_tokens;    /* the rows of a position table; longer input is refused */
    int32_t trained_length; /* without the start and end tokens; longer input gets a warning */
    int32_t token_letters;  /* the letters in a token, if more than one */
    bool has_head;          /* so that it can give logits and scores */
    bool is_causal;
    bool has_token_dropout;        /* ESM's: masks are zeroed, and the other embeddings rescaled */
    const float *rope_frequencies; /* [head_size / 2], for kit_rope */
    const rt_stored *contact_weight, *contact_bias; /* ESM's head; needs `start` and `end` */
    const char *contacts_fault;                     /* the whole message, if it lacks that */

    /* kit_read_vocabulary sets these, and the model may then change them. */
    int32_t start, end, mask;   /* −1 for a token that the model lacks */
    int32_t letters[128];       /* the token of each upper-case letter or sign; or −1 */
    char vocabulary_fault[160]; /* why only token ids can be given; or empty */
    int64_t logit_count;        /* if `logits` is to leave out the last of the vocabulary */
    char **token_names;         /* see kit_name_token */
    const void *token_table;    /* the tokenizer's own */

    struct kit_classifier *classifier; /* the kit's: a fine-tuned head, or why there is none */
} kit_network;

/* For a task of the model's own, which is given the network as an rt_network. */
static inline const kit_network *kit_network_of(const rt_network *network) {
    return (const kit_network *)(const void *)network;
}

/* Tokenizers */

/* One sequence for a tokenizer. */
typedef struct kit_text {
    const char *letters; /* in either case, with a terminator */
    size_t count;
    bool keeps_gaps;

    /* The tokenizer adds to these counts, which are reported to the user. */
    uint64_t unknowns; /* letters that the model lacks, read as X or N */
    uint64_t stops;    /* '*' before the end, read likewise */
    uint64_t gaps;     /* dropped */
    size_t stray;      /* the index of the character that it refuses */
    bool has_failed;   /* memory ran out, and it gave 0 */
} kit_text;

/* Writes the tokens, without the start and end tokens and at most one for each letter, and gives
 * their number. If it refuses a character, it sets text->stray and gives −1. */
typedef int32_t kit_tokenizer(const kit_network *network, kit_text *text, int32_t *tokens);

/* A token for each letter, by network->letters. "<mask>" is the mask token. */
kit_tokenizer kit_letters;

/* Gives a token the name that `logits --labels` prints. If the name is one upper-case letter, '-',
 * '.' or '|', with or without SentencePiece's leading "▁", it also goes into network->letters. Set
 * network->vocabulary first; `id` is below that. */
void kit_name_token(kit_network *network, int32_t id, const char *name);

/* Names the tokens by whichever of KIT_VOCABULARY_FILES the model's folder has, and finds the three
 * special ones, each of which may be NULL. Set network->vocabulary and `molecule` first. If a
 * special token is missing, or a standard letter that kit_letters needs, the model loads but takes
 * only token ids. The vocabulary becomes part of a job's identity. */
void kit_read_vocabulary(kit_network *network, const char *start, const char *end,
                         const char *mask);
#define KIT_VOCABULARY_FILES "vocab.txt", "added_tokens.json", "tokenizer.json", "spiece.model"

/* Graphs */

/* The graph of a batch, while it is built. Its sequences lie end to end, so a value has a row for
 * each token. Only the kit allocates one. */
typedef struct kit_batch {
    rt_graph *graph;
    const kit_network *network;
    const void *model;  /* network->model */
    rt_value tokens;    /* i32 [tokens] */
    rt_value positions; /* i32 [tokens], from 0 in each sequence */
} kit_batch;

/* Applies ESM's token dropout to the embeddings, if the network has it. */
rt_value kit_token_dropout(kit_batch *batch, rt_value x);

/* Takes `count` heads, from head `first` on, of x [tokens, n × head_size]. Gives [tokens, count,
 * head_size]. */
rt_value kit_heads(kit_batch *batch, rt_value x, int64_t first, int64_t count);

/* Rotates x [tokens, n, head_size] by position. Without rope_frequencies it gives x. */
rt_value kit_rope(kit_batch *batch, rt_value x);

/* Attention within each sequence, as rt_attention with the offsets filled in. Gives [rows, heads ×
 * head_size]. Call it at most once in a block, with the block's input as *residual.
 *
 * In the last block, a task may need only a few rows. The result then has just those, and so has
 * *residual after the call. */
rt_value kit_attention(kit_batch *batch, rt_attention_inputs in, float scale, rt_value *residual);

/* Models */

struct kit_token_model {
    size_t size;       /* sizeof(kit_token_model) */
    size_t model_size; /* of its own struct, which the kit allocates as zeros */

    /* As rt_family.recognise */
    bool (*recognise)(const rt_checkpoint *checkpoint);
    /* Fills in the network and network->model, with the calls of rt/kit/weights.h. */
    void (*declare)(kit_weights *weights, kit_network *network);
    kit_tokenizer *tokenize;

    /* Each gives f32 [rows, width], except that `head` gives [rows, vocabulary]. `norm` follows the
     * last block, and may be NULL. So may `head`, if no checkpoint has one. */
    rt_value (*embed)(kit_batch *batch);
    rt_value (*block)(kit_batch *batch, int64_t layer, rt_value x);
    rt_value (*norm)(kit_batch *batch, rt_value x);
    rt_value (*head)(kit_batch *batch, rt_value x);
};

/* The tasks. Scoring needs a mask token, and a token for each letter. */
extern const rt_task kit_embed, kit_logits, kit_score_masked;

/* Fits a head, or a head and LoRA, to labelled sequences. It needs a model that is not causal. */
extern const rt_task kit_train;

/* It runs the classifier of a fine-tuned checkpoint, which the kit finds and declares itself. */
extern const rt_task kit_predict;

/* Defines the plugin, in place of KIT_PLUGIN. `model` points to a kit_token_model. `extra_files` is
 * as rt_family.files. The rest are pointers to its tasks. */
#define KIT_FAMILY(name, summary, model, extra_files, ...)                                         \
    KIT_FAMILY_WITH_MODELS(name, summary, model, extra_files, NULL, __VA_ARGS__)

/* The same, for a family that `rt models` lists. `known` is as rt_family.models. */
#define KIT_FAMILY_WITH_MODELS(name, summary, model, extra_files, known, ...)                      \
    static bool kit_family_recognise(const rt_checkpoint *checkpoint) {                            \
        return (model)->recognise(checkpoint);                                                     \
    }                                                                                              \
    static rt_status kit_family_load(const rt_load *request, rt_network **network,                 \
                                     rt_error *error) {                                            \
        return kit_load_token_model(model, request, network, error);                               \
    }                                                                                              \
    static const rt_family kit_family = {.size = sizeof(rt_family),                                \
                                         .tasks = (const rt_task *const[]){__VA_ARGS__, NULL},     \
                                         .recognise = kit_family_recognise,                        \
                                         .load = kit_family_load,                                  \
                                         .unload = kit_unload,                                     \
                                         .merge = kit_merge,                                       \
                                         .files = (extra_files),                                   \
                                         .models = (known)};                                       \
    KIT_PLUGIN(name, summary, &kit_family)

/* KIT_FAMILY's rt_family.load. kit_unload frees the network. */
rt_status kit_load_token_model(const kit_token_model *type, const rt_load *request,
                               rt_network **loaded, rt_error *error);

/* Its rt_family.merge, which joins shards in every format that the kit writes. */
rt_status kit_merge(const rt_merge_request *request, bool *is_own, rt_error *error);

#endif
