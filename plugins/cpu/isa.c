/* Which kernels this processor can run. */
#include "cpu.h"

#include <sys/auxv.h>

#ifdef CPU_HAS_NEW_ASSEMBLER
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Linux gives a process the matrix registers on request. It refuses before version 5.16, and if a
 * thread's signal stack has no room for them. */
static bool obtain_amx(void) {
    enum { BF16 = 1 << 22, TILE = 1 << 24, INT8 = 1 << 25, WANTED = BF16 | TILE | INT8 };
    enum { REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 };
    unsigned words[4];
    return __get_cpuid_count(7, 0, &words[0], &words[1], &words[2], &words[3]) &&
           (words[3] & WANTED) == WANTED &&
           syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) == 0;
}

static bool has_avx_vnni(void) {
    unsigned words[4];
    return __get_cpuid_count(7, 1, &words[0], &words[1], &words[2], &words[3]) &&
           (words[0] & 1 << 4) != 0;
}
#endif

const cpu_level *machine_level(cpu_isa isa) {
#ifdef __x86_64__
    /* These also check that the operating system saves the wide registers. */
    __builtin_cpu_init();
    const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    const bool has_avx512bw =
        has_avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
    const bool has_avx512vnni = has_avx512bw && __builtin_cpu_supports("avx512vnni");
    const bool has_avx512 = has_avx512vnni && __builtin_cpu_supports("avx512bf16");
#endif
    switch (isa) {
#ifdef CPU_HAS_NEW_ASSEMBLER
    case ISA_AMX:
        return has_avx512 && obtain_amx() ? &level_amx : NULL;
    case ISA_AVXVNNI:
        return has_avx2 && has_avx_vnni() ? &level_avxvnni : NULL;
#endif
#ifdef __x86_64__
    case ISA_AVX512:
        return has_avx512 ? &level_avx512 : NULL;
    case ISA_AVX512VNNI:
        return has_avx512vnni ? &level_avx512vnni : NULL;
    case ISA_AVX512BW:
        return has_avx512bw ? &level_avx512bw : NULL;
    case ISA_AVX2:
        return has_avx2 ? &level_avx2 : NULL;
#elif defined(__aarch64__)
    case ISA_NEON:
        return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0 ? &level_neon : NULL;
#endif
    default:
        return isa == ISA_PORTABLE ? &level_portable : NULL;
    }
}
