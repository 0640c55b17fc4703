/* Takes the place of the CPU plugin's isa.c in the emulated build. */
#include "cpu.h"

_Thread_local bool has_matrix_shapes;

const cpu_level *machine_level(cpu_isa isa) {
    static const cpu_level *const levels[ISA_PORTABLE + 1] = {
        [ISA_AMX] = &level_amx, [ISA_AVX512] = &level_avx512, [ISA_AVX512BW] = &level_avx512bw};
    return levels[isa];
}
