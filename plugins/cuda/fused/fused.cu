/* CUTLASS's main loops for sm_90a, which feed the tensor cores from the copy engine, joined to
 * kernels/epilogue.cuh. Bound by the tensor cores. */
#include <cutlass/cutlass.h>

#include <cutlass/epilogue/collective/detail.hpp>
#include <cutlass/epilogue/thread/linear_combination.h>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/gemm/device/gemm_universal_adapter.h>
#include <cutlass/gemm/kernel/gemm_universal.hpp>
#include <cutlass/version.h>

#include "fused/fused.h"
#include "kernels/epilogue.cuh"

namespace {

using rows_stride = cute::Stride<int64_t, cute::_1, int64_t>;

/* In the form that CUTLASS wants of an epilogue. It only asks about the types named here. */
template <int COLUMNS, bool BYTES> struct fused_epilogue {
    using ThreadEpilogueOp = cutlass::epilogue::thread::LinearCombination<float, 1>;
    using ElementC = float;
    using ElementD = float;
    using StrideC = rows_stride;
    using StrideD = rows_stride;
    struct SharedStorage {};
    using Arguments = fused_arguments;
    using Params = fused_arguments;

    template <typename Shape>
    static Params to_underlying_arguments(Shape, const Arguments &given, void *) {
        return given;
    }
    template <typename... Any> static size_t get_workspace_size(Any...) { return 0; }
    template <typename... Any> static bool can_implement(Any...) { return true; }
    template <typename... Any> static cutlass::Status initialize_workspace(Any...) {
        return cutlass::Status::kSuccess;
    }

    const Params &product;

    CUTLASS_HOST_DEVICE explicit fused_epilogue(const Params &given) : product(given) {}

    template <typename Problem, typename Tile, typename Place, typename Sums, typename Mma,
              typename Residue>
    CUTLASS_DEVICE void operator()(Problem, Tile tile, Place place, const Sums &sums, Mma mma,
                                   Residue, int thread, char *) {
        using namespace cute;
        static_assert(size(Sums{}) == COLUMNS / 2, "a warp must have 16 whole rows of the tile");
        const auto places =
            mma.get_thread_slice(thread).partition_C(make_identity_tensor(take<0, 2>(tile)));
        const int row = (int)get<0>(place) * (int)size<0>(tile) + (int)get<0>(places(0));
        finish_tile<COLUMNS, BYTES>(product, row, (int)get<1>(place),
                                    [&](int i) { return (float)sums(i); });
    }
};

/* The layout that the epilogue counts on: element i of a lane is at row 8 (i / 2 % 2) and column
 * 8 (i / 4) + i % 2 from its first, which is at row lane / 4 and column 2 (lane % 4). */
template <typename Mma> constexpr bool has_expected_layout(int columns) {
    constexpr typename Mma::AtomLayoutC_TV layout{};
    for (int lane = 0; lane < WARP; lane++) {
        for (int i = 0; i < columns / 2; i++) {
            if (layout(lane, i) !=
                lane / 4 + i / 2 % 2 * 8 + 64 * (i / 4 * 8 + lane % 4 * 2 + i % 2)) {
                return false;
            }
        }
    }
    return true;
}

template <bool BYTES, int ROWS, int COLUMNS, int CLUSTER, bool TAKES_TURNS>
const char *multiply_as(const fused_arguments &product, int multiprocessors, cudaStream_t stream) {
    using namespace cutlass::gemm;
    using number = std::conditional_t<BYTES, int8_t, cutlass::bfloat16_t>;
    constexpr int PIECE = 16 / sizeof(number);
    using main_loop = typename collective::CollectiveBuilder<
        cutlass::arch::Sm90, cutlass::arch::OpClassTensorOp, number, cutlass::layout::RowMajor,
        PIECE, number, cutlass::layout::ColumnMajor, PIECE,
        std::conditional_t<BYTES, int32_t, float>,
        cute::Shape<cute::Int<ROWS>, cute::Int<COLUMNS>, cute::Int<8 * PIECE>>,
        cute::Shape<cute::Int<CLUSTER>, cute::_1, cute::_1>,
        collective::StageCountAutoCarveout<2048>,
        std::conditional_t<TAKES_TURNS, KernelTmaWarpSpecializedPingpong,
                           KernelTmaWarpSpecializedCooperative>>::CollectiveOp;
    using epilogue = cutlass::epilogue::collective::detail::Sm90TmaWarpSpecializedAdapter<
        fused_epilogue<COLUMNS, BYTES>>;
    using whole = kernel::GemmUniversal<cute::Shape<int, int, int, int>, main_loop, epilogue,
                                        PersistentScheduler>;
    static_assert(has_expected_layout<typename main_loop::TiledMma>(COLUMNS));
    static_assert(whole::SharedStorageSize <= 227 << 10);

    typename whole::Arguments arguments = {
        GemmUniversalMode::kGemm,
        {(int)product.then.rows, product.columns, product.depth, 1},
        {(const number *)product.x,
         {product.x_stride, {}, 0},
         (const number *)product.weight,
         {product.weight_stride, {}, 0}},
        product};
    arguments.hw_info.sm_count = multiprocessors;
    device::GemmUniversalAdapter<whole> gemm;
    cutlass::Status status = gemm.can_implement(arguments);
    if (status == cutlass::Status::kSuccess) {
        status = gemm.run(arguments, nullptr, stream);
    }
    return status == cutlass::Status::kSuccess ? nullptr : cutlassGetStatusString(status);
}

const char *multiply(const fused_arguments *product, int32_t tile, int32_t multiprocessors,
                     void *stream) {
#define BOTH_TYPES(name, ...) {multiply_as<false, __VA_ARGS__>, multiply_as<true, __VA_ARGS__>},
    static constexpr decltype(&multiply_as<false, 64, 64, 1, true>) forms[][2] = {
        FUSED_TILES(BOTH_TYPES)};
    /* If CUDA's run time cannot start, CUTLASS would print and go on with half-made arguments. */
    int device;
    const cudaError_t started = cudaGetDevice(&device);
    if (started != cudaSuccess) {
        return cudaGetErrorString(started);
    }
    return forms[tile][product->then.row_steps != nullptr](*product, multiprocessors,
                                                           (cudaStream_t)stream);
}

} // namespace

#define TEXT_OF(number) #number
#define VERSION_TEXT(major, minor, patch)                                                          \
    "CUTLASS " TEXT_OF(major) "." TEXT_OF(minor) "." TEXT_OF(patch)

const fused_library rt_fused_library = {
    sizeof(fused_arguments), VERSION_TEXT(CUTLASS_MAJOR, CUTLASS_MINOR, CUTLASS_PATCH), multiply};
