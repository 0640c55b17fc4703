/* Tells a file's format from its first bytes, since names mislead. */
#include "checkpoint/checkpoint.h"

bool bytes_start_with(mapped_file bytes, const char *text) {
    return bytes.bytes >= strlen(text) && memcmp(bytes.data, text, strlen(text)) == 0;
}

mapped_file bytes_without_mark(mapped_file text) {
    const size_t mark = bytes_start_with(text, "\xEF\xBB\xBF") ? 3 : 0;
    return (mapped_file){text.data + mark, text.bytes - mark};
}

static mapped_file as_text(mapped_file file) {
    mapped_file text = bytes_without_mark(file);
    while (text.bytes > 0 && text.data[0] != '\0' && strchr(" \t\r\n", text.data[0]) != NULL) {
        text = (mapped_file){text.data + 1, text.bytes - 1};
    }
    return text;
}

/* The first eight bytes are the header's length, whose low bytes can look like any other format. */
static bool is_safetensors(mapped_file file) {
    return file.bytes > 8 && file.data[8] == '{' && (file.data[7] < '\t' || file.data[7] > '~');
}

bool format_is_json(mapped_file file) {
    return !is_safetensors(file) && bytes_start_with(as_text(file), "{");
}

static const char *describe(mapped_file file) {
    static const struct {
        const char *start, *description;
    } others[] = {
        {"version https://git-lfs", "a Git LFS pointer, not the weights; run 'git lfs pull'"},
        {"<", "a web page, not the weights; the download went wrong, or needed a login"},
        {"{", "a JSON file, not the weights"},
        {"\x1F\x8B", "a gzip file; unpack it first"},
        {"GGUF", "a GGUF file; rt reads safetensors and PyTorch files"},
        {"\x89HDF", "an HDF5 file; rt reads safetensors and PyTorch files"},
    };
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        if (file.bytes > 8 && bytes_start_with(as_text(file), others[i].start)) {
            return others[i].description;
        }
    }
    return "not a safetensors or PyTorch file, or a truncated one";
}

rt_status format_read(rt_checkpoint *checkpoint, const char *path, mapped_file file,
                      rt_error *error) {
    const bool is_zip = bytes_start_with(file, "PK\x03\x04");
    const bool is_pickle =
        file.bytes > 1 && file.data[0] == 0x80 && file.data[1] >= 2 && file.data[1] <= 5;
    if (is_safetensors(file)) {
        return safetensors_read(checkpoint, path, file, error);
    }
    if (is_zip || is_pickle) {
        return torch_read(checkpoint, path, file, is_zip, error);
    }
    return RT_FAIL(error, RT_ERROR_INPUT, "%s: %s", path, describe(file));
}
