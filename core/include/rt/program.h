/* A program: one computation, compiled for each set of sizes that it is run with.
 * All its compiled graphs share one block of scratch memory, so one thread at a time may use it. */
#ifndef RT_PROGRAM_H
#define RT_PROGRAM_H

#include "rt/device.h"
#include "rt/graph.h"
#include "rt/inbox.h"

typedef struct rt_program rt_program;

/* Builds the graph for `sizes`, whose meaning is the caller's own, such as {rows}. */
typedef void (*rt_graph_builder)(rt_graph *graph, const rt_shape *sizes, const void *context);

/* Host memory for an input or an output, at least as large as the tensor. */
typedef struct rt_source {
    const void *data;
    size_t bytes;
} rt_source;

typedef struct rt_target {
    void *data;
    size_t bytes;
} rt_target;

/* `context` must outlive the program. */
RT_API rt_status rt_program_create(rt_device *device, rt_graph_builder builder, const void *context,
                                   rt_program **program, rt_error *error);
RT_API void rt_program_destroy(rt_program *program);

/* A dry run: the scratch memory that `sizes` needs. The stores need not be committed yet. */
RT_API rt_status rt_program_measure(rt_program *program, rt_shape sizes, uint64_t *bytes,
                                    rt_error *error);

/* Compiles for `sizes` and allocates the scratch memory. A run does this itself if need be. */
RT_API rt_status rt_program_prepare(rt_program *program, rt_shape sizes, rt_error *error);

/* Adds the cost of one run's matrix products to `flops` and `weight_bytes`. Rows of padding count,
 * and attention does not, since its cost depends on the inputs. It prepares the program. */
RT_API rt_status rt_program_add_cost(rt_program *program, rt_shape sizes, double *flops,
                                     double *weight_bytes, rt_error *error);

/* Copies in every input, runs, and copies out the first `output_count` outputs. With no output to
 * wait for, it may return before the device has finished. Once prepared, it allocates nothing. */
RT_API rt_status rt_program_run(rt_program *program, rt_shape sizes, const rt_source *inputs,
                                size_t input_count, const rt_target *outputs, size_t output_count,
                                rt_error *error);

/* As rt_program_run, but it does not wait: the outputs will arrive one after the other, from byte
 * `place` of the inbox on. */
RT_API rt_status rt_program_post(rt_program *program, rt_shape sizes, const rt_source *inputs,
                                 size_t input_count, rt_inbox *inbox, size_t place,
                                 rt_error *error);

#endif
