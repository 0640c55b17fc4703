/* The environment, read as huggingface_hub reads it. */
#include "hub/hub.h"

#include <pwd.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

/* NULL if it is unset or empty. */
static const char *variable(const char *name) {
    const char *value = getenv(name);
    return value != NULL && value[0] != '\0' ? value : NULL;
}

static const char *either(const char *first, const char *second) {
    return first != NULL ? first : second;
}

/* The system's own libcurl knows where its certificates are, but a bundled one must be told. */
static const char *system_certificates(void) {
#ifdef RT_BUNDLED
    static const char *const files[] = {"/etc/ssl/certs/ca-certificates.crt", /* Debian, Arch */
                                        "/etc/pki/tls/certs/ca-bundle.crt",   /* RHEL */
                                        "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
                                        "/etc/ssl/ca-bundle.pem" /* SUSE */};
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        if (access(files[i], R_OK) == 0) {
            return files[i];
        }
    }
#endif
    return NULL;
}

static bool is_true(const char *value) {
    static const char *const words[] = {"1", "on", "yes", "true"};
    for (size_t i = 0; value != NULL && i < COUNT_OF(words); i++) {
        if (strcasecmp(value, words[i]) == 0) {
            return true;
        }
    }
    return false;
}

static long seconds_of(const char *name, long fallback) {
    enum { DAY = 86400 };
    const long seconds = strtol(either(variable(name), "0"), NULL, 10);
    return seconds <= 0 ? fallback : seconds < DAY ? seconds : DAY;
}

/* Adds `text` with each $NAME and ${NAME} replaced. One that is not set stays, as in Python. */
static void append_expanded(char path[PATH_MAX], const char *text) {
    static const char letters[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_";
    while (*text != '\0') {
        const size_t brace = text[0] == '$' && text[1] == '{';
        const size_t length = text[0] == '$' ? strspn(text + 1 + brace, letters) : 0;
        char name[256];
        snprintf(name, sizeof name, "%.*s", (int)length, text + 1 + brace);
        const char *value =
            length > 0 && (brace == 0 || text[2 + length] == '}') ? getenv(name) : NULL;
        if (value != NULL) {
            text_append(path, PATH_MAX, "%s", value);
            text += 1 + length + 2 * brace;
        } else {
            text_append(path, PATH_MAX, "%c", *text++);
        }
    }
}

/* A batch system may start a job with no HOME. False if there is no home, or the path is long. */
static bool expand(const char *start, const char *rest, char path[PATH_MAX]) {
    const char *home = "";
    char text[4096];
    if (start[0] == '~' && (start[1] == '/' || start[1] == '\0')) {
        struct passwd account;
        struct passwd *found = NULL;
        home = variable("HOME");
        if (home == NULL && getpwuid_r(getuid(), &account, text, sizeof text, &found) == 0 &&
            found != NULL) {
            home = found->pw_dir;
        }
        start++;
    }
    snprintf(path, PATH_MAX, "%s", either(home, ""));
    append_expanded(path, start);
    text_append(path, PATH_MAX, "%s", rest);
    return home != NULL && path[0] != '\0' && strlen(path) < PATH_MAX - 1;
}

/* The path that a variable gives, or else `name` in Hugging Face's own folder. */
static bool find_path(const char *given, const char *name, char path[PATH_MAX]) {
    if (given != NULL) {
        return expand(given, "", path);
    }
    const char *hf_home = variable("HF_HOME");
    char rest[32];
    snprintf(rest, sizeof rest, "%s/%s", hf_home != NULL ? "" : "/huggingface", name);
    return expand(either(hf_home, either(variable("XDG_CACHE_HOME"), "~/.cache")), rest, path);
}

static rt_status read_token(hub_settings *settings, rt_error *error) {
    char saved[sizeof settings->token] = "";
    char path[PATH_MAX];
    const char *name = variable("HF_TOKEN") != NULL ? "HF_TOKEN" : "HUGGING_FACE_HUB_TOKEN";
    const char *given = variable(name);
    FILE *file = given == NULL && find_path(variable("HF_TOKEN_PATH"), "token", path)
                     ? fopen(path, "re")
                     : NULL;
    if (file != NULL) {
        saved[fread(saved, 1, sizeof saved - 1, file)] = '\0';
        fclose(file);
    }
    const char *token = either(given, saved);
    token += strspn(token, " \t\r\n");
    size_t length = 0;
    while (token[length] > ' ' && token[length] <= '~') {
        length++;
    }
    if (token[length + strspn(token + length, " \t\r\n")] != '\0' || length + 1 >= sizeof saved) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%.1000s: a token must be one word of ASCII",
                       given != NULL ? name : path);
    }
    memcpy(settings->token, token, length);
    return RT_OK;
}

rt_status hub_read_settings(hub_settings *settings, rt_error *error) {
    *settings = (hub_settings){
        .certificates = either(either(variable("SSL_CERT_FILE"), variable("CURL_CA_BUNDLE")),
                               system_certificates()),
        .offline = is_true(either(variable("HF_HUB_OFFLINE"), variable("TRANSFORMERS_OFFLINE"))),
        .lookup_seconds = seconds_of("HF_HUB_ETAG_TIMEOUT", 10),
        .download_seconds = seconds_of("HF_HUB_DOWNLOAD_TIMEOUT", 30)};
    if (!find_path(either(variable("HF_HUB_CACHE"), variable("HUGGINGFACE_HUB_CACHE")), "hub",
                   settings->cache)) {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "there is no folder for the Hub's cache; set HF_HOME");
    }
    const char *endpoint = either(variable("HF_ENDPOINT"), "https://huggingface.co");
    size_t length = strlen(endpoint);
    while (length > 0 && endpoint[length - 1] == '/') {
        length--;
    }
    memcpy(settings->endpoint, endpoint, length < sizeof settings->endpoint ? length : 0);
    if (strncmp(settings->endpoint, "https://", 8) != 0 &&
        strncmp(settings->endpoint, "http://", 7) != 0) {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "HF_ENDPOINT: expected a URL that starts with https:// or http://");
    }
    return is_true(variable("HF_HUB_DISABLE_IMPLICIT_TOKEN")) ? RT_OK : read_token(settings, error);
}
