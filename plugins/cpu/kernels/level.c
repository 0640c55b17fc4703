#include "kernels/level.h"

const cpu_level AT_LEVEL(level) = {
    .name = LEVEL_NAME,
    .linear = AT_LEVEL(linear),
    .norm = AT_LEVEL(norm),
    .rope = AT_LEVEL(rope),
    .glu = AT_LEVEL(glu),
    .softmax = AT_LEVEL(softmax),
    .attention = AT_LEVEL(attention),
    .cached_attention = AT_LEVEL(cached_attention),
    .packed_bytes = AT_LEVEL(packed_bytes),
    .pack = AT_LEVEL(pack),
    .linear_workspace = AT_LEVEL(linear_workspace),
    .attention_workspace = AT_LEVEL(attention_workspace),
    .cached_workspace = AT_LEVEL(cached_workspace),
    .cache_bytes = AT_LEVEL(cache_bytes),
    .spin = AT_LEVEL(spin),
    .sweep = AT_LEVEL(sweep),
};
