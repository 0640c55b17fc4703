#include "libraries.h"

#include "common/missing.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#define TEXT_OF(name) #name

typedef struct symbol {
    const char *name;
    size_t offset;
} symbol;

/* Returns the first name that is missing, or NULL. */
static const char *resolve(void *library, const symbol *symbols, void *table) {
    for (; symbols->name != NULL; symbols++) {
        void *found = dlsym(library, symbols->name);
        if (found == NULL) {
            return symbols->name;
        }
        memcpy((char *)table + symbols->offset, &found, sizeof found);
    }
    return NULL;
}

rt_status driver_check(const driver_library *driver, CUresult result, const char *name,
                       rt_error *error) {
    if (result == CUDA_SUCCESS) {
        return RT_OK;
    }
    if (result == CUDA_ERROR_OUT_OF_MEMORY) {
        return RT_FAIL(error, RT_ERROR_MEMORY, "the GPU is out of memory");
    }
    const char *code = NULL;
    const char *words = NULL;
    driver->cuGetErrorName(result, &code);
    driver->cuGetErrorString(result, &words);
    return RT_FAIL(error, RT_ERROR_INTERNAL, "the GPU failed in %s: %s (%s)", name,
                   words != NULL ? words : "unknown error", code != NULL ? code : "no name");
}

/* Machine code runs on any driver of the compiler's major version or later. */
static rt_status check_version(void *library, driver_library *driver, rt_error *error) {
    __typeof__(cuDriverGetVersion) *get_version = NULL;
    resolve(library, (const symbol[]){{"cuDriverGetVersion", 0}, {NULL, 0}}, &get_version);
    if (get_version == NULL || get_version(&driver->version) != CUDA_SUCCESS ||
        driver->version == 0) {
        return RT_FAIL(error, RT_ERROR_UNAVAILABLE,
                       "this machine has no NVIDIA driver; libcuda.so.1 is only a stub");
    }
    if (driver->version / 1000 < CUDA_VERSION / 1000) {
        return RT_FAIL(
            error, RT_ERROR_UNAVAILABLE,
            "the NVIDIA driver is too old: it runs CUDA %d.%d, and this build needs %d.0; "
            "update it, or build rt with an older toolkit (12.0 or later)",
            driver->version / 1000, driver->version % 1000 / 10, CUDA_VERSION / 1000);
    }
    return RT_OK;
}

rt_status driver_open(driver_library *driver, rt_error *error) {
#define DRIVER_SYMBOL(name) {TEXT_OF(name), offsetof(driver_library, name)},
    static const symbol symbols[] = {DRIVER_FUNCTIONS(DRIVER_SYMBOL){NULL, 0}};
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (library == NULL) {
        return fail_missing("NVIDIA driver", "libcuda.so.1", error);
    }
    RT_TRY(check_version(library, driver, error));
    const char *missing = resolve(library, symbols, driver);
    if (missing != NULL) {
        return RT_FAIL(error, RT_ERROR_UNAVAILABLE,
                       "the NVIDIA driver is too old: it has no %s; update it", missing);
    }
    const CUresult result = driver->cuInit(0);
    if (result == CUDA_ERROR_NO_DEVICE) {
        return RT_FAIL(
            error, RT_ERROR_UNAVAILABLE, "the NVIDIA driver finds no GPU%s",
            getenv("CUDA_VISIBLE_DEVICES") != NULL ? " among those in CUDA_VISIBLE_DEVICES" : "");
    }
    if (driver_check(driver, result, "cuInit", error) != RT_OK) {
        return RT_FAIL(error, RT_ERROR_UNAVAILABLE, "the NVIDIA driver cannot start: %s",
                       error->message);
    }
    return RT_OK;
}

/* By the loader's own search, and then in the toolkit's usual folders. In a wheel or a conda
 * package, the plugin's run path leads the loader to NVIDIA's package beside it. */
static void *find_blas(int version) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "libcublasLt.so.%d", version);
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    const char *const homes[] = {getenv("CUDA_HOME"), getenv("CUDA_PATH"), "/usr/local/cuda"};
    for (size_t i = 0; library == NULL && i < 2 * sizeof homes / sizeof homes[0]; i++) {
        if (homes[i / 2] != NULL && homes[i / 2][0] == '/') {
            snprintf(path, sizeof path, "%s/%s/libcublasLt.so.%d", homes[i / 2],
                     i % 2 == 0 ? "lib64" : "lib", version);
            library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
        }
    }
    return library;
}

rt_status blas_open(blas_library *blas, rt_setting path, rt_error *error) {
#define BLAS_SYMBOL(name) {TEXT_OF(name), offsetof(blas_library, name)},
    static const symbol symbols[] = {BLAS_FUNCTIONS(BLAS_SYMBOL){NULL, 0}};
    void *library =
        path.given ? dlopen(path.text, RTLD_NOW | RTLD_LOCAL) : find_blas(CUBLAS_VER_MAJOR);
    /* The functions in use are the same in these two versions. */
    if (library == NULL && !path.given) {
        library = find_blas(CUBLAS_VER_MAJOR == 12 ? 13 : 12);
    }
    if (library == NULL && path.given) {
        return RT_FAIL(error, RT_ERROR_UNAVAILABLE, "%s: %s", path.origin, dlerror());
    }
    if (library == NULL) {
        return RT_FAIL(
            error, RT_ERROR_UNAVAILABLE,
            "cannot find the CUDA toolkit's libcublasLt.so.%d; set CUDA_HOME, or give its path as "
            "cublas in [cuda]. With rt's wheel, pip install nvidia-cublas-cu12; with conda, "
            "install libcublas",
            CUBLAS_VER_MAJOR);
    }
    const char *missing = resolve(library, symbols, blas);
    return missing == NULL
               ? RT_OK
               : RT_FAIL(error, RT_ERROR_UNAVAILABLE, "the cuBLASLt library has no %s", missing);
}

/* libcudnn.so.9 only forwards to this, and aborts the process if it cannot. */
bool cudnn_open(cudnn_library *cudnn) {
#define CUDNN_SYMBOL(name) {TEXT_OF(name), offsetof(cudnn_library, name)},
    static const symbol symbols[] = {CUDNN_FUNCTIONS(CUDNN_SYMBOL){NULL, 0}};
    void *library = dlopen("libcudnn_graph.so.9", RTLD_NOW | RTLD_LOCAL);
    return library != NULL && resolve(library, symbols, cudnn) == NULL;
}

/* The plugin's run path leads to it. */
const fused_library *fused_open(void) {
    void *library = dlopen("librt-cutlass.so", RTLD_NOW | RTLD_LOCAL);
    const fused_library *found = library != NULL ? dlsym(library, "rt_fused_library") : NULL;
    return found != NULL && found->argument_bytes == sizeof(fused_arguments) ? found : NULL;
}

unsigned long library_checksum(const void *address) {
    Dl_info library;
    FILE *file = dladdr(address, &library) != 0 ? fopen(library.dli_fname, "re") : NULL;
    if (file == NULL) {
        return 0;
    }
    unsigned long sum = 0;
    Bytef block[1 << 14];
    for (size_t size; (size = fread(block, 1, sizeof block, file)) > 0;) {
        sum = crc32(sum, block, (uInt)size);
    }
    fclose(file);
    return sum;
}
