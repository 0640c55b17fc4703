/* A FASTA file's index, against one small file. */
#include "fuzz.h"
#include "variants/index.h"

#include <sys/mman.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const char bases[] = ">a\nACGT\nAC\n>b c\r\nGG\r\n";
    static char fasta[32];
    if (fasta[0] == '\0') {
        const int descriptor = memfd_create("fasta", 0);
        REQUIRE(write(descriptor, bases, strlen(bases)) == (ssize_t)strlen(bases));
        snprintf(fasta, sizeof fasta, "/proc/self/fd/%d", descriptor);
    }
    fuzz_was_valid = fai_fits(fasta, fuzz_file(data, size), "/dev/null");
    return 0;
}
