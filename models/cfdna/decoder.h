/* Continuous batching: each slot holds one read, and every pass takes each read at least one token
 * on.
 *
 * Without speculation a read's length says which pass is its last, so its slot is free for the very
 * next one even on a device whose tokens come back many passes later. A read that ends sooner, by
 * itself or by right guesses, keeps its slot until that is known, and what is drawn meanwhile is
 * dropped. */
#ifndef RT_CFDNA_DECODER_H
#define RT_CFDNA_DECODER_H

#include "driver/driver.h"
#include "lengths.h"
#include "stepper.h"

/* The data of a driver's record. */
typedef struct fragment {
    conditions given;
    origin source;

    /* The decoder's own */
    int32_t prompt_size;
    int32_t prompted;      /* tokens of the prompt that have been posted */
    int32_t posted, taken; /* passes */
    int32_t position;      /* after those taken */
    int32_t context;       /* the draft's, after `bases` */
    bool has_slot, ended;

    int32_t size; /* of `bases`, which has no terminator */
    char bases[];
} fragment;

typedef struct decoder decoder;

/* Chooses the batch size and allocates everything. Passes are counted in the job's work. */
rt_status decoder_create(const rt_network *network, const decoder_settings *settings,
                         const rt_job *job, decoder **made, rt_error *error);
void decoder_destroy(decoder *batch);

/* The most passes between a read's last one and its being done. */
int64_t decoder_delay(const decoder *batch);

/* As a driver_task's admit and advance. */
bool decoder_admit(decoder *batch, record *next);
rt_status decoder_advance(decoder *batch, rt_error *error);

#endif
