#ifndef RT_KIT_OLD_EMBEDDINGS_H
#define RT_KIT_OLD_EMBEDDINGS_H

#include "driver/merge.h"
#include "results/embeddings.h"

static inline rt_status embeddings_settle(embeddings *all, const rt_job *job, const char *input,
                                          rt_error *error) {
    all->input = source_file(input);
    driver_file file = {.embeddings = all};
    RT_TRY(results_choose(&file, job, error));
    all->legacy_format = file.format;
    all->legacy_assemble = file.assembly.assemble;
    memcpy(all->legacy_tag, file.assembly.tag, sizeof all->legacy_tag);
    return RT_OK;
}

static inline void embeddings_add(const embeddings *all, const embedding *next, buffer *text) {
    (void)text;
    results_add_embedding(all->legacy, next);
}

static inline driver_file embeddings_file(embeddings *all) {
    driver_file file = {.embeddings = all,
                        .format = all->legacy_format,
                        .assembly = {.assemble = all->legacy_assemble}};
    memcpy(file.assembly.tag, all->legacy_tag, sizeof all->legacy_tag);
    return file;
}

#define embeddings_merge merge_plain
#define EMBEDDINGS_FORMATS                                                                         \
    { "", .combine = NULL }

#endif
