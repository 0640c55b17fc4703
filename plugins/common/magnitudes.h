#ifndef RT_PLUGINS_MAGNITUDES_H
#define RT_PLUGINS_MAGNITUDES_H

#include <math.h>
#include <stdint.h>

/* NaN if any of them is. */
static inline float largest_magnitude(const float *values, int64_t count) {
    float largest = 0;
    for (int64_t i = 0; i < count; i++) {
        largest = fabsf(values[i]) > largest || isnan(values[i]) ? fabsf(values[i]) : largest;
    }
    return largest;
}

/* The nearest multiple of a step that is at least 1/127 of the value. 0 if the step is of no use.
 */
static inline int8_t count_steps(float value, float step) {
    const float steps = step > 0 && isfinite(step) ? value / step : 0;
    return (int8_t)lrintf(steps > 127 ? 127 : steps < -127 ? -127 : steps);
}

#endif
