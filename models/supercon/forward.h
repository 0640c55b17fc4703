/* The network's graphs, and their inputs on the host. */
#ifndef RT_SUPERCON_FORWARD_H
#define RT_SUPERCON_FORWARD_H

#include "network.h"
#include "rt/program.h"

/* Materials, as the encoder takes them. Start it as zeros. */
enum { ENCODER_INPUTS = 4 };
typedef struct encoder_batch {
    buffer inputs[ENCODER_INPUTS];
    int32_t count, slots;
} encoder_batch;

void encoder_batch_add(encoder_batch *batch, const material *next, const statistics *by);
/* Gives the inputs, which last until the next material is added. That starts a new batch. */
rt_status encoder_batch_seal(encoder_batch *batch, rt_source inputs[ENCODER_INPUTS],
                             rt_error *error);

/* Sequences of tokens side by side. Those of one material are adjacent. */
enum { DECODER_INPUTS = 5 };
typedef struct decoder_batch {
    buffer inputs[DECODER_INPUTS];
    int32_t rows;
} decoder_batch;

/* Adds a row for each of `count` tokens but the last, with the next token as its target. */
void decoder_batch_add(decoder_batch *batch, const uint8_t *tokens, int32_t count,
                       bool starts_material);
/* As above. It pads the rows with targets of −1, and sets their count. */
rt_status decoder_batch_seal(decoder_batch *batch, rt_device *device, int64_t *rows,
                             rt_source inputs[DECODER_INPUTS], rt_error *error);

typedef struct encoded {
    rt_value features; /* [materials, INPUT_COUNT], normalised */
    rt_value mean, log_variance;
} encoded;

/* Declares an encoder_batch's inputs. */
encoded build_encoder(rt_graph *graph, const rt_network *network, int64_t materials,
                      training_pass *pass);

typedef struct heads {
    rt_value tc, magpie, skip, stoich;
    rt_value memory; /* [materials × memory rows, width] */
} heads;

heads build_heads(rt_graph *graph, const rt_network *network, rt_value latent, int64_t memory_rows,
                  training_pass *pass);

/* A block's keys and values for the memory, [rows, 2 × width] */
rt_value build_remembered(rt_graph *graph, const rt_network *network, int64_t index,
                          rt_value memory);

/* Rows are either whole sequences with their memory, or go on from caches. */
typedef struct decoder_rows {
    rt_value tokens, positions, targets;
    rt_value material_offsets; /* of the rows */
    int64_t memory_rows;
    rt_value sequence_offsets, memory;
    rt_value slots;
    const rt_stored *const *caches, *const *remembered; /* for each block */
} decoder_rows;

/* Declares a decoder_batch's inputs. */
decoder_rows build_whole_rows(rt_graph *graph, int64_t materials, int64_t sequences, int64_t rows,
                              rt_value memory);

/* [rows, TOKEN_COUNT] */
rt_value build_decoder(rt_graph *graph, const rt_network *network, const decoder_rows *rows,
                       training_pass *pass);

/* i32 [rows]: each row's first largest column */
rt_value build_likeliest(rt_graph *graph, rt_value logits);

#endif
