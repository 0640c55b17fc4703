/* Joins matrices side by side. Each thread fills a run of the output, so one long row is shared out
 * as well as many short ones. */
#include "cpu.h"

#include <string.h>

void cpu_join(const cpu_step *step, cpu_worker *worker) {
    const int64_t width = step->out.extent[1];
    const cpu_range own = team_share(worker, step->out.extent[0] * width);
    for (int64_t row = own.begin / width; row * width < own.end; row++) {
        int64_t start = row * width;
        for (const cpu_tensor *part = step->in; part->data != NULL; start += part++->extent[1]) {
            const int64_t begin = larger(start, own.begin);
            const int64_t end = smaller(start + part->extent[1], own.end);
            if (begin < end) {
                memcpy((float *)step->out.data + begin, row_of(part, row) + (begin - start),
                       (size_t)(end - begin) * sizeof(float));
            }
        }
    }
}
