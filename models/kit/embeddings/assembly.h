/* What the formats' writers share. */
#ifndef RT_KIT_ASSEMBLY_H
#define RT_KIT_ASSEMBLY_H

#include "driver/paths.h"
#include "embeddings/embeddings.h"

typedef struct replay {
    const embeddings *all;
    FILE *written;
    const char *path; /* of the output */
    uint64_t count;   /* records read */
    buffer record;
} replay;

void replay_add(const embeddings *all, const embedding *record, buffer *text);

/* The record lasts until the next call. Its id is NULL after the last. */
rt_status replay_next(replay *from, embedding *next, rt_error *error);

/* Lets the user stop an assembly. */
rt_status report_assembled(const rt_observer *observer, uint64_t count, rt_error *error);

rt_status write_hdf5(replay *from, rt_error *error);
rt_status write_numpy(replay *from, rt_error *error);
rt_status write_torch_folder(replay *from, rt_error *error);

#endif
