#include "checkpoint/zip.h"

/* The bytes of each kind of record, before its parts of varying length. */
enum { END = 22, LOCATOR_64 = 20, END_64 = 56, ENTRY = 46, LOCAL_HEADER = 30 };

static bool slice(mapped_file from, uint64_t offset, uint64_t bytes, mapped_file *part) {
    if (offset > from.bytes || bytes > from.bytes - offset) {
        return false;
    }
    *part = (mapped_file){from.data + offset, bytes};
    return true;
}

static bool find_record(mapped_file from, uint64_t offset, uint64_t bytes, const char *signature,
                        mapped_file *record) {
    return slice(from, offset, bytes, record) && bytes_start_with(*record, signature);
}

static uint64_t field(mapped_file record, size_t offset, size_t bytes) {
    uint64_t value = 0;
    memcpy(&value, record.data + offset, bytes);
    return value;
}

bool zip_open(mapped_file whole, zip_directory *directory) {
    directory->whole = whole;
    mapped_file end;
    /* A comment of up to 65,535 bytes may follow the end record. */
    uint64_t at = whole.bytes - END;
    while (!find_record(whole, at, END, "PK\x05\x06", &end)) {
        if (whole.bytes - at-- > END + UINT16_MAX) {
            return false;
        }
    }
    mapped_file locator;
    if (!find_record(whole, at - LOCATOR_64, LOCATOR_64, "PK\x06\x07", &locator)) {
        return slice(whole, field(end, 16, 4), field(end, 12, 4), &directory->rest);
    }
    return find_record(whole, field(locator, 8, 8), END_64, "PK\x06\x06", &end) &&
           slice(whole, field(end, 48, 8), field(end, 40, 8), &directory->rest);
}

/* Each number that is too large for its 32 bits is in the extra field with id 1, in order. */
static bool widen(mapped_file extras, uint64_t *const numbers[3]) {
    mapped_file head;
    mapped_file wide = {extras.data, 0};
    for (uint64_t at = 0; slice(extras, at, 4, &head); at += 4 + field(head, 2, 2)) {
        if (field(head, 0, 2) == 1 && !slice(extras, at + 4, field(head, 2, 2), &wide)) {
            return false;
        }
    }
    size_t used = 0;
    for (size_t i = 0; i < 3; i++) {
        if (*numbers[i] == UINT32_MAX) {
            if (used + 8 > wide.bytes) {
                return false;
            }
            *numbers[i] = field(wide, used, 8);
            used += 8;
        }
    }
    return true;
}

bool zip_next(zip_directory *directory, zip_member *member) {
    const mapped_file rest = directory->rest;
    mapped_file entry;
    mapped_file extras;
    if (!find_record(rest, 0, ENTRY, "PK\x01\x02", &entry) ||
        !slice(rest, ENTRY, field(entry, 28, 2), &member->name) ||
        !slice(rest, ENTRY + member->name.bytes, field(entry, 30, 2), &extras)) {
        return false;
    }
    const uint64_t next = ENTRY + member->name.bytes + extras.bytes + field(entry, 32, 2);
    const bool is_encrypted = (field(entry, 8, 2) & 1U) != 0;
    member->is_plain = !is_encrypted && field(entry, 10, 2) == 0;
    uint64_t stored_bytes = field(entry, 20, 4);
    uint64_t plain_bytes = field(entry, 24, 4);
    uint64_t offset = field(entry, 42, 4);
    mapped_file local;
    return slice(rest, next, rest.bytes - next, &directory->rest) &&
           widen(extras, (uint64_t *const[]){&plain_bytes, &stored_bytes, &offset}) &&
           find_record(directory->whole, offset, LOCAL_HEADER, "PK\x03\x04", &local) &&
           slice(directory->whole,
                 offset + LOCAL_HEADER + field(local, 26, 2) + field(local, 28, 2), stored_bytes,
                 &member->content);
}
