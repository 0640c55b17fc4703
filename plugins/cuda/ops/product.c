/* One matrix product through cuBLASLt, whose first-ranked algorithm the graph then keeps.
 *
 * cuBLASLt is column-major, so it sees every matrix transposed: outᵀ = weight × xᵀ, with the weight
 * as a transposed A. That is the "TN" form, which its tensor-core kernels like best. */
#include "ops/emit.h"

enum { A, B, C, D, MATRICES };

typedef struct descriptors {
    cublasLtMatmulDesc_t operation;
    cublasLtMatrixLayout_t layouts[MATRICES];
    cublasLtMatmulPreference_t preference;
} descriptors;

#define BLAS_TRY(call)                                                                             \
    do {                                                                                           \
        const cublasStatus_t tried = (call);                                                       \
        if (tried != CUBLAS_STATUS_SUCCESS) {                                                      \
            return tried;                                                                          \
        }                                                                                          \
    } while (0)

/* The largest power of two, up to 256, that divides every row's address. */
static uint32_t alignment_of(matrix rows) {
    const uint64_t bits =
        (uintptr_t)rows.data | (uint64_t)rows.stride * (rows.narrow ? 2 : 4) | 256U;
    return (uint32_t)(bits & (0 - bits));
}

static cublasStatus_t describe_operation(const blas_library *blas, const product *wanted,
                                         descriptors *made) {
    /* Pedantic, or a variable in the environment could turn f32 into TF32 or an emulation. */
    const cublasComputeType_t compute =
        wanted->weight.narrow ? CUBLAS_COMPUTE_32F : CUBLAS_COMPUTE_32F_PEDANTIC;
    BLAS_TRY(blas->cublasLtMatmulDescCreate(&made->operation, compute, CUDA_R_32F));
    const int32_t transposed = CUBLAS_OP_T;
    BLAS_TRY(blas->cublasLtMatmulDescSetAttribute(made->operation, CUBLASLT_MATMUL_DESC_TRANSA,
                                                  &transposed, sizeof transposed));
    if (wanted->bias == NULL) {
        return CUBLAS_STATUS_SUCCESS;
    }
    const uint32_t epilogue = CUBLASLT_EPILOGUE_BIAS;
    BLAS_TRY(blas->cublasLtMatmulDescSetAttribute(made->operation, CUBLASLT_MATMUL_DESC_EPILOGUE,
                                                  &epilogue, sizeof epilogue));
    return blas->cublasLtMatmulDescSetAttribute(made->operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER,
                                                &wanted->bias, sizeof wanted->bias);
}

static cublasStatus_t describe_matrices(const blas_library *blas, const product *wanted,
                                        const matrix *matrices, descriptors *made) {
    BLAS_TRY(blas->cublasLtMatmulPreferenceCreate(&made->preference));
    const uint64_t workspace = WORKSPACE_BYTES;
    BLAS_TRY(blas->cublasLtMatmulPreferenceSetAttribute(
        made->preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &workspace, sizeof workspace));
    /* The other ways to join a split sum round its parts to the output's type. */
    const uint32_t reductions = CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE;
    BLAS_TRY(blas->cublasLtMatmulPreferenceSetAttribute(made->preference,
                                                        CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                                                        &reductions, sizeof reductions));

    static const cublasLtMatmulPreferenceAttributes_t alignments[] = {
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES};
    for (int32_t i = 0; i < MATRICES; i++) {
        const int64_t width = i == A || i == B ? wanted->depth : wanted->columns;
        const int64_t height = i == A ? wanted->columns : wanted->rows;
        BLAS_TRY(blas->cublasLtMatrixLayoutCreate(
            &made->layouts[i], matrices[i].narrow ? CUDA_R_16BF : CUDA_R_32F, (uint64_t)width,
            (uint64_t)height, matrices[i].stride));
        const uint32_t alignment = alignment_of(matrices[i]);
        BLAS_TRY(blas->cublasLtMatmulPreferenceSetAttribute(made->preference, alignments[i],
                                                            &alignment, sizeof alignment));
    }
    return CUBLAS_STATUS_SUCCESS;
}

static cublasStatus_t multiply(const rt_context *context, const product *wanted,
                               descriptors *made) {
    const blas_library *blas = &context->blas;
    const bool has_residual = wanted->residual.data != NULL;
    const matrix matrices[MATRICES] = {wanted->weight, wanted->x,
                                       has_residual ? wanted->residual : wanted->out, wanted->out};
    BLAS_TRY(describe_operation(blas, wanted, made));
    BLAS_TRY(describe_matrices(blas, wanted, matrices, made));

    const cublasLtMatrixLayout_t *layouts = made->layouts;
    cublasLtMatmulHeuristicResult_t best;
    int found = 0;
    BLAS_TRY(blas->cublasLtMatmulAlgoGetHeuristic(context->products, made->operation, layouts[A],
                                                  layouts[B], layouts[C], layouts[D],
                                                  made->preference, 1, &best, &found));
    BLAS_TRY(found > 0 ? best.state : CUBLAS_STATUS_NOT_SUPPORTED);
    const float beta = has_residual ? 1 : 0;
    return blas->cublasLtMatmul(context->products, made->operation, &wanted->scale,
                                matrices[A].data, layouts[A], matrices[B].data, layouts[B], &beta,
                                matrices[C].data, layouts[C], matrices[D].data, layouts[D],
                                &best.algo, context->workspace, WORKSPACE_BYTES, context->stream);
}

bool emit_product(emitter *to, const product *wanted) {
    if (to->status != RT_OK) {
        return false;
    }
    const blas_library *blas = &to->context->blas;
    descriptors made = {.operation = NULL};
    const cublasStatus_t status = multiply(to->context, wanted, &made);
    for (int32_t i = 0; i < MATRICES && made.layouts[i] != NULL; i++) {
        blas->cublasLtMatrixLayoutDestroy(made.layouts[i]);
    }
    if (made.preference != NULL) {
        blas->cublasLtMatmulPreferenceDestroy(made.preference);
    }
    if (made.operation != NULL) {
        blas->cublasLtMatmulDescDestroy(made.operation);
    }
    if (status != CUBLAS_STATUS_SUCCESS && status != CUBLAS_STATUS_NOT_SUPPORTED) {
        to->status = RT_FAIL(to->error, RT_ERROR_INTERNAL, "the GPU failed in cuBLASLt: %s",
                             blas->cublasLtGetStatusString(status));
    }
    return status == CUBLAS_STATUS_SUCCESS;
}
