/* The interface of librt-cutlass.so: Hopper's products with rt's epilogue. It is a library of its
 * own since it is optional, and brings C++ and CUDA's run-time library with it. */
#ifndef RT_CUDA_FUSED_H
#define RT_CUDA_FUSED_H

#include "kernels/arguments.h"

/* X(name, rows, columns, blocks that share a weight's tile, whether two warp groups take turns).
 * Taking turns hides one's epilogue behind the other's products. Otherwise they share a tile, which
 * suits a great depth. The last is for few rows. */
#define FUSED_TILES(X)                                                                             \
    X(64x256, 64, 256, 2, true) X(128x256, 128, 256, 2, false) X(64x64, 64, 64, 1, true)

typedef struct fused_library {
    size_t argument_bytes; /* the size of a fused_arguments, to tell another build's library */
    const char *version;
    /* Queues the product on a stream of the current context, with that entry of FUSED_TILES. It
     * gives NULL, or why it failed. */
    const char *(*multiply)(const fused_arguments *product, int32_t tile, int32_t multiprocessors,
                            void *stream);
} fused_library;

#ifdef __cplusplus
extern "C" __attribute__((visibility("default"))) const fused_library rt_fused_library;
#endif

#endif
