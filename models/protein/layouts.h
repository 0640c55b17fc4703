/* The names that each kind of checkpoint gives its tensors. */
#ifndef RT_PROTEIN_LAYOUTS_H
#define RT_PROTEIN_LAYOUTS_H

#include "network.h"

enum { NAME_SIZE = 160, MOST_PARTS = 3 };

/* Names lack the ending of a weight or a bias. A list is of the parts to join. */
typedef struct tensor_names {
    architecture architecture;
    const char *embedding, *final_norm;
    const char *blocks; /* a layer's number and a dot follow */
    const char *attention_norm, *query_key_value[MOST_PARTS], *query_norm, *key_norm, *output;
    const char *feed_norm, *up[MOST_PARTS], *down;
    const char *frequencies, *relative; /* whole names within a block */
    const char *head_dense, *head_norm, *head_output, *contact;
    const char *head_matrix;    /* ESM-2's output matrix, where it is not just the embedding */
    const char *embedding_norm; /* only in ESM-1b, which is another model */
} tensor_names;

typedef struct layout {
    const rt_checkpoint *checkpoint;
    const tensor_names *names;
    const char *root, *head_root; /* what precedes the names */
    bool is_original;             /* fair-esm's own file */
    const char *wrapper;          /* what a trainer put before every name */
} layout;

/* By its tensors, or for "random:NAME" by the name. */
bool layout_find(const rt_checkpoint *checkpoint, layout *found);

typedef struct full_name {
    char text[NAME_SIZE];
} full_name;

enum { IN_BODY = -1, IN_HEAD = -2 };
typedef enum ending { AS_IT_IS, WEIGHT, BIAS } ending;

/* `place` is a layer, IN_BODY or IN_HEAD. It gives the spelling that the checkpoint has, or else
 * the usual one. */
full_name layout_name(const layout *in, int32_t place, const char *name, ending which);

/* NULL if the checkpoint lacks the tensor, or `name` is NULL. */
const rt_shape *layout_shape(const layout *in, int32_t place, const char *name, ending which);

/* T5 may have two embeddings, and the encoder's own then counts. */
const char *layout_embedding(const layout *in);

/* sizes.c */

/* The published shape that "random:NAME" means, or NULL. */
const dimensions *published_shape(const char *name);

/* What the config says that only the load needs */
typedef struct load_settings {
    double rope_base;
    int64_t buckets, reach; /* of T5's relative positions */
    int64_t mask_id;        /* or −1 */
    bool is_tied;           /* the embedding may stand for a missing output matrix */
    const char *correction; /* for rt_checkpoint_note_correction; or NULL */
} load_settings;

/* Also sets the network's sizes, epsilon and token_dropout. */
rt_status read_sizes(const layout *in, rt_network *network, load_settings *settings,
                     rt_error *error);

#endif
