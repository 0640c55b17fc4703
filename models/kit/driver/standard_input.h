/* Helpers for a task's `benchmark_input`: seeded random input for `rt bench`. */
#ifndef RT_KIT_STANDARD_INPUT_H
#define RT_KIT_STANDARD_INPUT_H

#include "formats/buffer.h"
#include "rt/family.h"

/* `few` on a processor, and enough to fill a GPU on one. */
int64_t standard_count(const rt_device *device, int64_t few);

/* The same for the same two numbers, and below `limit`. */
uint64_t standard_draw(uint64_t stream, uint64_t place, uint64_t limit);

/* Adds `count` of the letters. */
void standard_letters_add(buffer *text, const char *letters, uint64_t stream, int64_t count);

/* Each gives an option, as rt_benchmark_input's `give` does. The first frees the text. */
rt_status standard_give(const rt_benchmark_input *to, const char *key, bool as_file, buffer *text,
                        rt_error *error);
rt_status standard_give_number(const rt_benchmark_input *to, const char *key, int64_t number,
                               rt_error *error);
rt_status standard_give_dna(const rt_benchmark_input *to, const char *key, int64_t records,
                            int64_t length, rt_error *error);
rt_status standard_give_tokens(const rt_benchmark_input *to, int64_t count, int64_t vocabulary,
                               rt_error *error);

#endif
