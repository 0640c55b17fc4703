/* Continuous batching: each slot holds one read, and every step feeds each read one token. A read
 * that ends frees its slot for the very next step. */
#ifndef RT_CFDNA_DECODER_H
#define RT_CFDNA_DECODER_H

#include "driver/driver.h"
#include "lengths.h"

/* The data of a driver's record. */
typedef struct fragment {
    conditions given;
    origin source;
    int32_t size; /* of `bases`, which has no terminator */
    char bases[];
} fragment;

typedef struct decoder_settings {
    uint64_t seed;
    float temperature, top_p;
    bool allow_short;
    int64_t capacity; /* the most tokens that a read is fed */
    uint64_t reads;
    rt_setting batch; /* a number, or the word "auto" */
} decoder_settings;

typedef struct decoder decoder;

/* Chooses the batch size and allocates everything. Steps are counted in `work`. */
rt_status decoder_create(const rt_network *network, const decoder_settings *settings, rt_work *work,
                         decoder **made, rt_error *error);
void decoder_destroy(decoder *batch);

/* As a driver_task's admit and advance. */
bool decoder_admit(decoder *batch, record *next);
rt_status decoder_advance(decoder *batch, rt_error *error);

#endif
