/* Which kernels this processor can run. */
#include "cpu.h"

#include <sys/auxv.h>

const cpu_level *machine_level(cpu_isa isa) {
#ifdef __x86_64__
    /* These also check that the operating system saves the wide registers. */
    __builtin_cpu_init();
    const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    const bool has_avx512 =
        has_avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl") &&
        __builtin_cpu_supports("avx512bf16") && __builtin_cpu_supports("avx512vnni");
    if (has_avx512 && (isa == ISA_AUTO || isa == ISA_AVX512)) {
        return &level_avx512;
    }
    if (has_avx2 && (isa == ISA_AUTO || isa == ISA_AVX2)) {
        return &level_avx2;
    }
#elif defined(__aarch64__)
    if ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0 && (isa == ISA_AUTO || isa == ISA_NEON)) {
        return &level_neon;
    }
#endif
    return isa == ISA_AUTO || isa == ISA_PORTABLE ? &level_portable : NULL;
}
