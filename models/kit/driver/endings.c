#include "driver/endings.h"

#include "driver/paths.h"
#include "driver/spool.h"

typedef struct known_format {
    const char *name;    /* as in driver_file */
    const char *endings; /* the usual one first */
    const char *title;   /* for messages */
} known_format;

static const known_format formats[] = {{"fastq", ".fastq .fq", "FASTQ"},
                                       {"fasta", ".fasta .fa .fna .faa .fas", "FASTA"},
                                       {"tsv", ".tsv .tab", "a table with tabs"},
                                       {"csv", ".csv", "CSV"},
                                       {"vcf", ".vcf", "VCF"},
                                       {"jsonl", ".jsonl .ndjson .json", "JSON lines"},
                                       {"json", ".json", "JSON"},
                                       {"h5", ".h5 .hdf5", "HDF5"},
                                       {"npy", ".npy", "a NumPy array"},
                                       {"pdb", ".pdb .ent", "PDB text"},
                                       {"heatmap", ".svg", "an SVG picture"},
                                       {"cfdna-report", ".html .htm", "an HTML page"},
                                       {"pt", "/ .pt", "a folder of .pt files"},
                                       {"folder", "/", "a folder"}};
enum { FORMAT_COUNT = sizeof formats / sizeof formats[0] };

static const char never_written[] =
    ".zst .zstd .bz2 .xz .lz4 .lzma .br .zip .7z .rar .tar .tgz .svgz "
    ".xlsx .xlsm .xlsb .xls .ods .numbers .docx .parquet .feather .arrow .sqlite .db .xml .yaml "
    ".yml .bam .ubam .sam .cram .bcf .bed .gff .gff3 .gtf .2bit .sra .gb .gbk .cif .mmcif .bcif "
    ".mmtf .mol2 .sdf .xyz .png .jpg .jpeg .gif .bmp .webp .tif .tiff .pdf .eps .ps "
    ".npz .pth .pkl .pickle .safetensors .h5ad .loom .zarr .rds .rdata .mat";

static bool has_ending(const char *path, const char *endings) {
    bool has = false;
    for (size_t size; *endings != '\0'; endings += size + (endings[size] == ' ')) {
        char ending[16];
        size = strcspn(endings, " ");
        snprintf(ending, sizeof ending, "%.*s", (int)size, endings);
        has = has || (ending[0] == '.' && spool_has_suffix(path, ending));
    }
    return has;
}

static const known_format *promised_by(const char *path) {
    for (size_t i = 0; i < FORMAT_COUNT; i++) {
        if (has_ending(path, formats[i].endings)) {
            return &formats[i];
        }
    }
    return NULL;
}

bool endings_promise(const char *path, const char *format) {
    const known_format *promised = promised_by(path);
    return promised != NULL && strcmp(promised->name, format) == 0;
}

bool endings_agree(const char *first, const char *second) {
    return promised_by(first) == promised_by(second);
}

rt_status endings_check(const char *path, const file_facts *file, bool is_chosen, rt_error *error) {
    const known_format *own = NULL;
    for (size_t i = 0; i < FORMAT_COUNT; i++) {
        own = strcmp(formats[i].name, file->format) == 0 ? &formats[i] : own;
    }
    if (path == NULL || own == NULL || path_is_folder(path)) {
        return RT_OK;
    }
    if (has_ending(path, never_written) || (file->is_assembled && spool_compresses(path)) ||
        (!is_chosen && promised_by(path) != NULL && !has_ending(path, own->endings))) {
        return RT_FAIL(
            error, RT_ERROR_INPUT,
            "%s: the name promises another format, but rt writes %s here; end it in %.*s%s", path,
            own->title, (int)strcspn(own->endings, " "), own->endings,
            file->is_assembled ? "" : ", and add .gz to compress");
    }
    return RT_OK;
}
