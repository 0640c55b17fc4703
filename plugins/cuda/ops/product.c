/* A matrix product, or a batch of them, through cuBLASLt.
 *
 * cuBLASLt is column-major, so it sees every matrix transposed: outᵀ = weight × xᵀ, with the weight
 * as a transposed A. That is the "TN" form, which its tensor-core kernels like best. An operand
 * that is dense along its other axis takes the other form. */
#include "common/layouts.h"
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

/* A transposed matrix of one row is dense once it has been copied. */
matmul_operand operand_of(const rt_tensor *tensor, matrix lines) {
    const rt_dtype dtype = lines.narrow ? RT_BF16 : RT_F32;
    const int64_t *extent = tensor->shape.extent;
    return is_transposed(tensor) ? (matmul_operand){lines.data, lines.stride == 1 ? extent[1] : 1,
                                                    lines.stride, dtype}
                                 : (matmul_operand){lines.data, lines.stride, 1, dtype};
}

/* One of the four matrices, as `count` lines of `length` adjacent numbers */
typedef struct operand {
    const void *data;
    int64_t length, count, stride, batch_stride;
    cudaDataType type;
} operand;

static operand input_of(const matmul_operand *given, int64_t outer, int64_t depth,
                        int64_t batch_stride) {
    const cudaDataType type = given->dtype == RT_R8     ? CUDA_R_8I
                              : given->dtype == RT_BF16 ? CUDA_R_16BF
                                                        : CUDA_R_32F;
    return given->inner_stride == 1
               ? (operand){given->data, depth, outer, given->outer_stride, batch_stride, type}
               : (operand){given->data, outer, depth, given->inner_stride, batch_stride, type};
}

static operand output_of(const product *wanted, matrix given) {
    const cudaDataType type = wanted->x.dtype == RT_R8 ? CUDA_R_32I
                              : given.narrow           ? CUDA_R_16BF
                                                       : CUDA_R_32F;
    return (operand){given.data,
                     wanted->columns,
                     wanted->rows,
                     given.stride,
                     wanted->batches > 1 ? wanted->rows * given.stride : 0,
                     type};
}

/* The largest power of two, up to 256, that divides every line's address. */
static uint32_t alignment_of(operand lines) {
    const uint64_t size = lines.type == CUDA_R_8I ? 1 : lines.type == CUDA_R_16BF ? 2 : 4;
    const uint64_t bits =
        (uintptr_t)lines.data | (uint64_t)(lines.stride | lines.batch_stride) * size | 256U;
    return (uint32_t)(bits & (0 - bits));
}

static cublasStatus_t describe_operation(const blas_library *blas, const product *wanted,
                                         descriptors *made) {
    /* Pedantic, or a variable in the environment could turn f32 into TF32 or an emulation. */
    const rt_dtype dtype = wanted->x.dtype;
    const cublasComputeType_t compute = dtype == RT_R8     ? CUBLAS_COMPUTE_32I
                                        : dtype == RT_BF16 ? CUBLAS_COMPUTE_32F
                                                           : CUBLAS_COMPUTE_32F_PEDANTIC;
    BLAS_TRY(blas->cublasLtMatmulDescCreate(&made->operation, compute,
                                            dtype == RT_R8 ? CUDA_R_32I : CUDA_R_32F));
    const int32_t forms[] = {wanted->weight.inner_stride == 1 ? CUBLAS_OP_T : CUBLAS_OP_N,
                             wanted->x.inner_stride == 1 ? CUBLAS_OP_N : CUBLAS_OP_T};
    BLAS_TRY(blas->cublasLtMatmulDescSetAttribute(made->operation, CUBLASLT_MATMUL_DESC_TRANSA,
                                                  &forms[A], sizeof forms[A]));
    BLAS_TRY(blas->cublasLtMatmulDescSetAttribute(made->operation, CUBLASLT_MATMUL_DESC_TRANSB,
                                                  &forms[B], sizeof forms[B]));
    if (wanted->bias == NULL) {
        return CUBLAS_STATUS_SUCCESS;
    }
    const uint32_t epilogue = CUBLASLT_EPILOGUE_BIAS;
    BLAS_TRY(blas->cublasLtMatmulDescSetAttribute(made->operation, CUBLASLT_MATMUL_DESC_EPILOGUE,
                                                  &epilogue, sizeof epilogue));
    return blas->cublasLtMatmulDescSetAttribute(made->operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER,
                                                &wanted->bias, sizeof wanted->bias);
}

static cublasStatus_t describe_layout(const blas_library *blas, const operand *lines,
                                      int32_t batches, cublasLtMatrixLayout_t *layout) {
    BLAS_TRY(blas->cublasLtMatrixLayoutCreate(layout, lines->type, (uint64_t)lines->length,
                                              (uint64_t)lines->count, lines->stride));
    if (batches <= 1) {
        return CUBLAS_STATUS_SUCCESS;
    }
    BLAS_TRY(blas->cublasLtMatrixLayoutSetAttribute(*layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT,
                                                    &batches, sizeof batches));
    return blas->cublasLtMatrixLayoutSetAttribute(*layout,
                                                  CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                                                  &lines->batch_stride, sizeof lines->batch_stride);
}

static cublasStatus_t describe_matrices(const blas_library *blas, const product *wanted,
                                        const operand *matrices, descriptors *made) {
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
        BLAS_TRY(describe_layout(blas, &matrices[i], (int32_t)wanted->batches, &made->layouts[i]));
        const uint32_t alignment = alignment_of(matrices[i]);
        BLAS_TRY(blas->cublasLtMatmulPreferenceSetAttribute(made->preference, alignments[i],
                                                            &alignment, sizeof alignment));
    }
    return CUBLAS_STATUS_SUCCESS;
}

static cublasStatus_t multiply(const emitter *to, const product *wanted, int32_t rank,
                               descriptors *made) {
    const rt_context *context = to->context;
    const blas_library *blas = &context->blas;
    const bool has_residual = wanted->residual.data != NULL;
    const operand matrices[MATRICES] = {
        input_of(&wanted->weight, wanted->columns, wanted->depth, wanted->weight_batch_stride),
        input_of(&wanted->x, wanted->rows, wanted->depth, wanted->x_batch_stride),
        output_of(wanted, has_residual ? wanted->residual : wanted->out),
        output_of(wanted, wanted->out)};
    BLAS_TRY(describe_operation(blas, wanted, made));
    BLAS_TRY(describe_matrices(blas, wanted, matrices, made));

    const cublasLtMatrixLayout_t *layouts = made->layouts;
    cublasLtMatmulHeuristicResult_t ranked[BLAS_RANKS];
    int found = 0;
    BLAS_TRY(blas->cublasLtMatmulAlgoGetHeuristic(context->products, made->operation, layouts[A],
                                                  layouts[B], layouts[C], layouts[D],
                                                  made->preference, BLAS_RANKS, ranked, &found));
    if (found <= rank || ranked[rank].state != CUBLAS_STATUS_SUCCESS) {
        return CUBLAS_STATUS_NOT_SUPPORTED;
    }
    if (to->is_dry) {
        return CUBLAS_STATUS_SUCCESS;
    }
    /* The bits of 0 are the same in both types. */
    const float beta = has_residual ? 1 : 0;
    const int32_t one = 1;
    const void *alpha = wanted->x.dtype == RT_R8 ? (const void *)&one : &wanted->scale;
    return blas->cublasLtMatmul(context->products, made->operation, alpha, matrices[A].data,
                                layouts[A], matrices[B].data, layouts[B], &beta, matrices[C].data,
                                layouts[C], wanted->out.data, layouts[D], &ranked[rank].algo,
                                context->workspace, WORKSPACE_BYTES, context->stream);
}

bool emit_product(emitter *to, const product *wanted, int32_t rank) {
    if (to->status != RT_OK) {
        return false;
    }
    if (wanted->x.dtype == RT_BF16 && !has_bf16_arithmetic(&to->context->device)) {
        return emit_in_panels(to, wanted, rank);
    }
    const blas_library *blas = &to->context->blas;
    descriptors made = {.operation = NULL};
    const cublasStatus_t status = multiply(to, wanted, rank, &made);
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
