/* The general f32 product: single-threaded OpenBLAS on tiles whose shape does not depend on the
 * thread count. The library is opened when a program first needs it, as it starts threads of its
 * own and takes memory. */
#include "library_file.h"
#include "primitives/walk.h"

#include <cblas.h>
#include <dlfcn.h>
#include <pthread.h>

enum { TILE_ROWS = 192, TILE_COLUMNS = 384 };

static __typeof__(cblas_sgemm) *sgemm;
static int (*get_threads)(void);
static void (*set_threads)(int);
static char failure[512];

static bool find_function(void *library, const char *name, void *place) {
    void *function = library != NULL ? dlsym(library, name) : NULL;
    memcpy(place, &function, sizeof function);
    return function != NULL;
}

static void open_once(void) {
    void *library = dlopen(LIBRARY_FILE("openblas.so.0"), RTLD_NOW | RTLD_LOCAL);
    if (!find_function(library, "openblas_get_num_threads", &get_threads) ||
        !find_function(library, "openblas_set_num_threads", &set_threads) ||
        !find_function(library, "cblas_sgemm", &sgemm)) {
        snprintf(failure, sizeof failure, "%s", dlerror());
    }
}

rt_status blas_open(int32_t threads, rt_error *error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    static atomic_bool tried;
    /* OpenBLAS maps 128 MiB for each thread that it starts, one a processor, and for each that
     * calls it. If it cannot, it tries again for ever. */
    const double needed = 150e6 * (machine_processors() + threads);
    if (!atomic_load(&tried) && machine_address_space() < needed) {
        return RT_FAIL(error, RT_ERROR_MEMORY,
                       "OpenBLAS needs %.0f MB of address space; raise 'ulimit -v' or 'ulimit -d'",
                       needed / 1e6);
    }
    pthread_once(&once, open_once);
    atomic_store(&tried, true);
    return sgemm != NULL
               ? RT_OK
               : RT_FAIL(error, RT_ERROR_UNAVAILABLE, "matmul needs OpenBLAS: %s", failure);
}

/* OpenBLAS has one thread count for the whole process, and the host program may use it too. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int running_programs, host_threads;

void blas_enter(void) {
    pthread_mutex_lock(&lock);
    if (running_programs++ == 0 && (host_threads = get_threads()) != 1) {
        set_threads(1);
    }
    pthread_mutex_unlock(&lock);
}

void blas_leave(void) {
    pthread_mutex_lock(&lock);
    if (--running_programs == 0 && host_threads != 1 && get_threads() == 1) {
        set_threads(host_threads);
    }
    pthread_mutex_unlock(&lock);
}

typedef struct matrix {
    float *data;
    int64_t rows, columns, row_stride, column_stride;
} matrix;

static matrix part_of(const cpu_tensor *tensor, int64_t *index, cpu_range rows, cpu_range columns) {
    const int32_t last = tensor->rank - 1;
    index[last - 1] = rows.begin;
    index[last] = columns.begin;
    return (matrix){address_of(tensor, index), rows.end - rows.begin, columns.end - columns.begin,
                    tensor->stride[last - 1], tensor->stride[last]};
}

/* The leading dimension for BLAS, or 0 if it cannot take these strides. */
static blasint leading(matrix m, CBLAS_TRANSPOSE *transpose) {
    const bool by_rows =
        (m.column_stride == 1 || m.columns == 1) && (m.rows == 1 || m.row_stride >= m.columns);
    const bool by_columns = (m.row_stride == 1 || m.rows == 1) && m.column_stride >= m.rows;
    *transpose = by_rows ? CblasNoTrans : CblasTrans;
    const int64_t step = by_rows ? larger(m.row_stride, m.columns) : m.column_stride;
    return (by_rows || by_columns) && step <= INT32_MAX ? (blasint)step : 0;
}

static void multiply(matrix a, matrix b, matrix out) {
    CBLAS_TRANSPOSE turn[3];
    const blasint steps[] = {leading(a, &turn[0]), leading(b, &turn[1]), leading(out, &turn[2])};
    if (steps[0] > 0 && steps[1] > 0 && steps[2] > 0 && a.columns > 0 && a.columns <= INT32_MAX) {
        sgemm(CblasRowMajor, turn[0], turn[1], (blasint)out.rows, (blasint)out.columns,
              (blasint)a.columns, 1, a.data, steps[0], b.data, steps[1], 0, out.data, steps[2]);
        return;
    }
    for (int64_t i = 0; i < out.rows; i++) {
        for (int64_t j = 0; j < out.columns; j++) {
            float sum = 0;
            for (int64_t k = 0; k < a.columns; k++) {
                sum += a.data[i * a.row_stride + k * a.column_stride] *
                       b.data[k * b.row_stride + j * b.column_stride];
            }
            out.data[i * out.row_stride + j] = sum;
        }
    }
}

void cpu_matmul(const cpu_step *step, cpu_worker *worker) {
    const cpu_tensor *out = &step->out;
    const int32_t last = out->rank - 1;
    const int64_t down = divide_up(out->extent[last - 1], TILE_ROWS);
    const int64_t across = divide_up(out->extent[last], TILE_COLUMNS);
    const cpu_range inner = {0, step->in[0].extent[last]};
    cpu_queue queue = queue_open(worker, count_leading(out, last - 1) * down * across);
    for (int64_t tile; queue_take(&queue, &tile);) {
        int64_t index[RT_MAX_RANK] = {0};
        unravel(out, last - 1, tile / (down * across), index);
        const cpu_range rows = team_part(out->extent[last - 1], tile / across % down, down);
        const cpu_range columns = team_part(out->extent[last], tile % across, across);
        const matrix a = part_of(&step->in[0], index, rows, inner);
        const matrix b = part_of(&step->in[1], index, inner, columns);
        multiply(a, b, part_of(out, index, rows, columns));
    }
}
