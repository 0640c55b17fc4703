/* The stand-in for librt-cutlass.so. It makes the sums on the host, as it cannot run CUTLASS's main
 * loop, and holds the caller to what the copy engine needs. The epilogue is the real one, run by a
 * thread for each that would hold sums. */
#include "epilogue.cuh"
#include "fused/fused.h"
#include "matrices.hpp"

using namespace harness;

namespace {

struct tile_arguments {
    fused_arguments product;
    const float *sums; /* [rows, columns], on the host */
};

/* The copy engine reads zeros past the operands' ends. */
template <int ROWS, int COLUMNS, bool BYTES> void finish_block(const void *given) {
    const auto &[a, sums] = *(const tile_arguments *)given;
    const int first = (int)blockIdx.y * ROWS + (int)threadIdx.x / WARP * 16 + lane_index() / 4;
    finish_tile<COLUMNS, BYTES>(a, first, (int)blockIdx.x, [&, &a = a, sums = sums](int i) {
        const int64_t row = first + i / 2 % 2 * 8;
        const int column = (int)blockIdx.x * COLUMNS + i / 4 * 8 + lane_index() % 4 * 2 + i % 2;
        return row < a.then.rows && column < a.columns ? sums[row * a.columns + column] : 0;
    });
}

struct tile_form {
    kernel codes[2]; /* for bf16, and for bytes */
    unsigned rows, columns, cluster;
};

#define CODE(name, rows, columns, bytes)                                                           \
    { "cutlass." #name, finish_block<rows, columns, bytes>, sizeof(tile_arguments), 2 * (rows) }
#define FORM(name, rows, columns, cluster, ...)                                                    \
    {{CODE(name, rows, columns, false), CODE(name, rows, columns, true)}, rows, columns, cluster},
const tile_form forms[] = {FUSED_TILES(FORM)};

/* RT_HARNESS_WRONG_TILE names one whose main loop misses the last of the depth. */
void run(const fused_arguments &a, const tile_form &form) {
    const bool is_bytes = a.then.row_steps != nullptr;
    const uint64_t rows = (uint64_t)a.then.rows;
    const uint64_t columns = (uint64_t)a.columns;
    const uint64_t depth = (uint64_t)a.depth;
    const auto x = read_lines((uintptr_t)a.x, rows, depth, (uint64_t)a.x_stride, is_bytes ? 1 : 2);
    const auto weight = read_lines((uintptr_t)a.weight, columns, depth, (uint64_t)a.weight_stride,
                                   is_bytes ? 1 : 2);
    const uint64_t summed = depth - (setting("WRONG_TILE") == form.codes[0].name ? 8 : 0);
    std::vector<float> sums(rows * columns);
    for (uint64_t i = 0; i < sums.size(); i++) {
        sums[i] = (float)dot_product(&x[i / columns * depth], &weight[i % columns * depth], summed);
    }
    const tile_arguments arguments = {a, sums.data()};
    const unsigned height = form.rows * form.cluster;
    const index3 grid = {((unsigned)columns + form.columns - 1) / form.columns,
                         ((unsigned)rows + height - 1) / height * form.cluster, 1};
    run_grid(form.codes[is_bytes], grid, 2 * form.rows, 0, &arguments);
}

const char *multiply(const fused_arguments *product, int32_t tile, int32_t, void *stream) {
    require_context("rt_fused_library");
    if (is_failing("rt_fused_library")) {
        return "a failure in the harness";
    }
    const int64_t size = product->then.row_steps != nullptr ? 1 : 2;
    if (((uintptr_t)product->x | (uintptr_t)product->weight |
         (uint64_t)(size * (product->x_stride | product->weight_stride | product->depth))) %
            16 !=
        0) {
        fault("an operand of CUTLASS's is not in whole pieces of 16 bytes");
    }
    const tile_form &form = forms[tile];
    enqueue(stream, form.codes[0].name, [a = *product, &form] { run(a, form); });
    return nullptr;
}

} // namespace

const fused_library rt_fused_library = {sizeof(fused_arguments), "a stand-in for CUTLASS",
                                        multiply};
