/* The stand-in for cuBLASLt: column-major, with only the types and epilogues that NVIDIA's table
 * for cublasLtMatmul lists, and holding the caller to every promise made to the heuristic. */
#include "matrices.hpp"

#pragma GCC visibility push(default)
#include <cublasLt.h>
#pragma GCC visibility pop

#include <algorithm>
#include <array>
#include <vector>

using namespace harness;

struct cublasLtContext {};

namespace {

enum { A, B, C, D, MATRICES };

struct layout {
    cudaDataType type;
    uint64_t rows, columns;
    int64_t leading;
    int32_t batches = 1;
    int64_t batch_stride = 0;
    uint64_t size() const { return type == CUDA_R_8I ? 1 : type == CUDA_R_16BF ? 2 : 4; }
};

struct operation {
    cublasComputeType_t compute;
    cudaDataType scale;
    int32_t transposes[2] = {CUBLAS_OP_N, CUBLAS_OP_N};
    uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
    uint64_t bias = 0;
};

/* It is also the algorithm: the worst that these preferences allow. */
struct preference {
    uint64_t workspace = 0;
    uint32_t reductions = CUBLASLT_REDUCTION_SCHEME_MASK;
    uint32_t alignments[MATRICES] = {256, 256, 256, 256};
    int32_t rank = 0;
};

struct problem {
    operation how;
    std::array<layout, MATRICES> layouts;
    uint64_t depth() const {
        return how.transposes[A] == CUBLAS_OP_T ? layouts[A].rows : layouts[A].columns;
    }
};

#define MAY_FAIL()                                                                                 \
    if (is_failing(__func__)) {                                                                    \
        return CUBLAS_STATUS_EXECUTION_FAILED;                                                     \
    }

template <typename Handle, typename T> cublasStatus_t create(Handle *handle, T value) {
    count_object(1);
    *handle = (Handle) new T(value);
    return CUBLAS_STATUS_SUCCESS;
}

template <typename T> cublasStatus_t destroy(void *handle) {
    count_object(-1);
    delete (T *)handle;
    return CUBLAS_STATUS_SUCCESS;
}

template <typename T> cublasStatus_t set(T &member, const void *value, size_t bytes) {
    if (bytes != sizeof member) {
        return CUBLAS_STATUS_INVALID_VALUE;
    }
    memcpy(&member, value, bytes);
    return CUBLAS_STATUS_SUCCESS;
}

problem problem_of(cublasLtMatmulDesc_t how, std::array<cublasLtMatrixLayout_t, MATRICES> layouts) {
    const auto &[a, b, c, d] = layouts;
    const problem made = {*(operation *)how,
                          {*(layout *)a, *(layout *)b, *(layout *)c, *(layout *)d}};
    const auto &in = made.layouts;
    const bool turned[] = {made.how.transposes[A] == CUBLAS_OP_T,
                           made.how.transposes[B] == CUBLAS_OP_T};
    if ((turned[A] ? in[A].columns : in[A].rows) != in[D].rows ||
        (turned[B] ? in[B].rows : in[B].columns) != in[D].columns ||
        (turned[B] ? in[B].columns : in[B].rows) != made.depth() || in[C].rows != in[D].rows ||
        in[C].columns != in[D].columns ||
        std::any_of(in.begin(), in.end(),
                    [&](const layout &each) { return each.batches != in[D].batches; })) {
        fault("cuBLASLt's matrices do not fit together");
    }
    const bool is_f32 =
        made.how.compute == CUBLAS_COMPUTE_32F || made.how.compute == CUBLAS_COMPUTE_32F_PEDANTIC;
    const bool is_floats = is_f32 && made.how.scale == CUDA_R_32F && in[A].type != CUDA_R_8I &&
                           in[D].type != CUDA_R_32I && in[D].size() >= in[A].size();
    /* In the usual layouts, bytes need the "TN" form, with multiples of 4 along A. */
    const bool is_bytes =
        made.how.compute == CUBLAS_COMPUTE_32I && made.how.scale == CUDA_R_32I &&
        in[A].type == CUDA_R_8I && in[D].type == CUDA_R_32I && turned[A] && !turned[B] &&
        (in[A].rows | in[A].columns | (uint64_t)(in[A].leading | in[B].leading)) % 4 == 0 &&
        made.how.epilogue == CUBLASLT_EPILOGUE_DEFAULT;
    if (!(is_floats || is_bytes) || in[A].type != in[B].type || in[C].type != in[D].type) {
        fault("cuBLASLt has no product of these types, or none in true f32");
    }
    if (made.how.epilogue != CUBLASLT_EPILOGUE_DEFAULT &&
        made.how.epilogue != CUBLASLT_EPILOGUE_BIAS) {
        fault("the harness has no epilogue %u", made.how.epilogue);
    }
    return made;
}

/* The lines that are summed over, each one contiguous. */
std::vector<float> read_matrix(uint64_t address, const layout &from, bool by_rows) {
    std::vector<float> values =
        read_lines(address, from.columns, from.rows, (uint64_t)from.leading, from.size());
    const std::vector<float> given = by_rows ? values : std::vector<float>();
    for (size_t i = 0; i < given.size(); i++) {
        values[i % from.rows * from.columns + i / from.rows] = given[i];
    }
    return values;
}

/* RT_HARNESS_WRONG_PRODUCTS names the algorithms that are wrong, by their ranks' digits. */
void multiply(const problem &given, std::array<uint64_t, MATRICES> at, int32_t rank, float alpha,
              float beta) {
    const layout &out = given.layouts[D];
    const uint64_t depth = given.depth();
    const auto a = read_matrix(at[A], given.layouts[A], given.how.transposes[A] != CUBLAS_OP_T);
    const auto b = read_matrix(at[B], given.layouts[B], given.how.transposes[B] == CUBLAS_OP_T);
    const auto c = beta != 0 ? read_matrix(at[C], given.layouts[C], false)
                             : std::vector<float>(out.rows * out.columns);
    /* The bias has the output's type. */
    const auto bias = given.how.epilogue == CUBLASLT_EPILOGUE_BIAS
                          ? read_matrix(given.how.bias, {out.type, out.rows, 1, 0}, false)
                          : std::vector<float>(out.rows);
    const double error =
        setting("WRONG_PRODUCTS").find(std::to_string(rank)) != std::string::npos ? 2 : 1;
    for (uint64_t column = 0; column < out.columns; column++) {
        for (uint64_t row = 0; row < out.rows; row++) {
            const double product = error * dot_product(&a[row * depth], &b[column * depth], depth);
            const float sum =
                alpha * (float)product + beta * c[column * out.rows + row] + bias[row];
            const uint16_t half = rt_bf16_round(sum);
            const int32_t whole = out.type == CUDA_R_32I ? (int32_t)product : 0;
            write_block(at[D] + (column * (uint64_t)out.leading + row) * out.size(),
                        out.type == CUDA_R_32I ? &whole
                        : out.size() == 2      ? (const void *)&half
                                               : &sum,
                        out.size());
        }
    }
}

void check_call(const problem &given, const preference &chosen,
                const std::array<uint64_t, MATRICES> &at) {
    const auto end_of = [&](size_t i) {
        const layout &in = given.layouts[i];
        return at[i] + ((uint64_t)((in.batches - 1) * in.batch_stride) +
                        (in.columns - 1) * (uint64_t)in.leading + in.rows) *
                           in.size();
    };
    for (size_t i = 0; i < MATRICES; i++) {
        check_range(at[i], end_of(i) - at[i]);
        const layout &in = given.layouts[i];
        if ((at[i] | (uint64_t)in.batch_stride * in.size()) % chosen.alignments[i] != 0) {
            fault("matrix %c is less aligned than cuBLASLt's heuristic was told", "ABCD"[i]);
        }
        if (i != D && at[i] < end_of(D) && at[D] < end_of(i) && (i != C || at[C] != at[D])) {
            fault("cuBLASLt's output overlaps matrix %c", "ABCD"[i]);
        }
    }
    if (given.layouts[D].size() == 2 &&
        (chosen.reductions & ~(uint32_t)CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE) != 0) {
        fault("cuBLASLt may add up a split product in bf16");
    }
}

} // namespace

cublasStatus_t cublasLtCreate(cublasLtHandle_t *handle) {
    require_context(__func__);
    MAY_FAIL();
    return create(handle, cublasLtContext{});
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) { return destroy<cublasLtContext>(handle); }
size_t cublasLtGetVersion() { return (size_t)setting("BLAS_VERSION", CUBLAS_VERSION); }
const char *cublasLtGetStatusString(cublasStatus_t) { return "a failure in the harness"; }

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t *handle, cublasComputeType_t compute,
                                        cudaDataType_t scale) {
    MAY_FAIL();
    return create(handle, operation{compute, scale});
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t handle) {
    return destroy<operation>(handle);
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t handle,
                                              cublasLtMatmulDescAttributes_t attribute,
                                              const void *value, size_t bytes) {
    MAY_FAIL();
    operation &how = *(operation *)handle;
    switch (attribute) {
    case CUBLASLT_MATMUL_DESC_TRANSA:
    case CUBLASLT_MATMUL_DESC_TRANSB:
        return set(how.transposes[attribute - CUBLASLT_MATMUL_DESC_TRANSA], value, bytes);
    case CUBLASLT_MATMUL_DESC_EPILOGUE:
        return set(how.epilogue, value, bytes);
    case CUBLASLT_MATMUL_DESC_BIAS_POINTER:
        return set(how.bias, value, bytes);
    default:
        fault("the harness has no attribute %d of a product", attribute);
    }
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t *handle, cudaDataType type,
                                          uint64_t rows, uint64_t columns, int64_t leading) {
    MAY_FAIL();
    if ((type != CUDA_R_16BF && type != CUDA_R_32F && type != CUDA_R_8I && type != CUDA_R_32I) ||
        rows == 0 || columns == 0 || leading < (int64_t)rows) {
        fault("a bad layout for cuBLASLt: type %d, %lu by %lu, leading dimension %ld", type, rows,
              columns, leading);
    }
    if (type == CUDA_R_16BF) {
        require_ampere("bf16 in cuBLASLt");
    }
    return create(handle, layout{type, rows, columns, leading});
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t handle) {
    return destroy<layout>(handle);
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t handle,
                                                cublasLtMatrixLayoutAttribute_t attribute,
                                                const void *value, size_t bytes) {
    MAY_FAIL();
    switch (attribute) {
    case CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT:
        return set(((layout *)handle)->batches, value, bytes);
    case CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET:
        return set(((layout *)handle)->batch_stride, value, bytes);
    default:
        fault("the harness has no attribute %d of a layout", attribute);
    }
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t *handle) {
    MAY_FAIL();
    return create(handle, preference{});
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t handle) {
    return destroy<preference>(handle);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t handle,
                                                    cublasLtMatmulPreferenceAttributes_t attribute,
                                                    const void *value, size_t bytes) {
    MAY_FAIL();
    preference &wanted = *(preference *)handle;
    switch (attribute) {
    case CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES:
        return set(wanted.workspace, value, bytes);
    case CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK:
        return set(wanted.reductions, value, bytes);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES:
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES:
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES:
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES:
        return set(wanted.alignments[attribute - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES], value,
                   bytes);
    default:
        fault("the harness has no preference %d", attribute);
    }
}

/* Each product has RT_HARNESS_ALGORITHMS of them, but for those of RT_HARNESS_REFUSED_DEPTH. */
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t, cublasLtMatmulDesc_t how,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t wanted, int most,
                                              cublasLtMatmulHeuristicResult_t results[],
                                              int *count) {
    require_context(__func__);
    MAY_FAIL();
    const bool is_refused =
        (int64_t)problem_of(how, {a, b, c, d}).depth() == setting("REFUSED_DEPTH", 0);
    *count = is_refused ? 0 : std::min(most, (int)setting("ALGORITHMS", 1));
    for (preference algorithm = *(preference *)wanted; algorithm.rank < *count; algorithm.rank++) {
        static_assert(sizeof algorithm <= sizeof results->algo);
        results[algorithm.rank] = {};
        memcpy(&results[algorithm.rank].algo, &algorithm, sizeof algorithm);
        results[algorithm.rank].workspaceSize = algorithm.workspace;
    }
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t, cublasLtMatmulDesc_t how, const void *alpha,
                              const void *a, cublasLtMatrixLayout_t a_layout, const void *b,
                              cublasLtMatrixLayout_t b_layout, const void *beta, const void *c,
                              cublasLtMatrixLayout_t c_layout, void *d,
                              cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t *algorithm, void *workspace,
                              size_t workspace_bytes, cudaStream_t stream) {
    require_context(__func__);
    MAY_FAIL();
    const problem given = problem_of(how, {a_layout, b_layout, c_layout, d_layout});
    const std::array<uint64_t, MATRICES> at = {(uintptr_t)a, (uintptr_t)b, (uintptr_t)c,
                                               (uintptr_t)d};
    preference chosen;
    memcpy((void *)&chosen, algorithm, sizeof chosen);
    check_call(given, chosen, at);
    check_range((uintptr_t)workspace, workspace_bytes);
    if (workspace_bytes < chosen.workspace || (uintptr_t)workspace % 256 != 0) {
        return CUBLAS_STATUS_INVALID_VALUE;
    }
    const auto number = [&](const void *at_host) {
        return given.how.scale == CUDA_R_32I ? (float)*(const int32_t *)at_host
                                             : *(const float *)at_host;
    };
    if (given.how.scale == CUDA_R_32I && (number(alpha) != 1 || number(beta) != 0)) {
        fault("the harness scales no product of integers");
    }
    const std::string name = "cublasLtMatmul." + std::to_string(chosen.rank);
    enqueue(stream, name.c_str(), [=, scale = number(alpha), keep = number(beta)] {
        trace(R"({"product": ")" + name + "\"}");
        std::array<uint64_t, MATRICES> own = at;
        for (int32_t batch = 0; batch < given.layouts[D].batches; batch++) {
            multiply(given, own, chosen.rank, scale, keep);
            for (size_t i = 0; i < MATRICES; i++) {
                own[i] += (uint64_t)given.layouts[i].batch_stride * given.layouts[i].size();
            }
        }
    });
    return CUBLAS_STATUS_SUCCESS;
}
