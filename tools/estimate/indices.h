/* The integers of a program that computes nothing else. An attention op's cost depends on its
 * offsets or positions, which a graph may work out from its inputs. */
#ifndef RT_ESTIMATE_INDICES_H
#define RT_ESTIMATE_INDICES_H

#include "base/support.h"
#include "cost/cost.h"

/* Memory whose contents are known. Anything else reads as zeros. */
typedef struct known {
    const rt_buffer *buffer;
    uint64_t offset, bytes;
    int32_t *words;
} known;

/* For one run of a program. Start it as zeros. */
typedef struct indices {
    LIST(known) inputs;
} indices;

/* Copies an input. False if memory ran out. */
bool indices_keep(indices *memory, const rt_buffer *buffer, uint64_t offset, const void *data,
                  size_t bytes);
void indices_clear(indices *memory);

/* The step before `reader` that last wrote to the tensor, or `reader` itself if none did. */
size_t indices_writer(const op_use *steps, size_t reader, const rt_tensor *tensor);

/* The elements of an input of step `reader`, dense and in new memory; NULL if that ran out. */
int32_t *indices_of(const indices *memory, const op_use *steps, size_t reader, int32_t input);

#endif
