#include "source/tail/rotation.h"

#include "base/span.h"

static const char *name_in(const char *path)
{
    return strrchr(path, '/') + 1;
}

size_t rotation_unpacked_len(const char *path)
{
    static const char *const suffixes[] = { ".gz",  ".zst", ".zstd", ".xz",
                                            ".bz2", ".lz4", ".zip",  ".Z" };
    const char *dot = strrchr(path, '.');
    for (size_t i = 0; dot != NULL && i < G_N_ELEMENTS(suffixes); i++)
        if (strcmp(dot, suffixes[i]) == 0)
            return (size_t)(dot - path);
    return strlen(path);
}

/* Tries each way to take a stamp off the end of the absolute path `stem`. */
static void *find_without_stamp(struct span stem, struct span extension, log_lookup *lookup,
                                void *context)
{
    char log[PATH_MAX];
    if (stem.len + extension.len >= sizeof log)
        return NULL;
    memcpy(log, stem.ptr, stem.len);
    for (size_t at = stem.len - 1; strchr("0123456789._-T:", stem.ptr[at]) != NULL; at--) {
        if (strchr("._-", stem.ptr[at]) == NULL || !is_digit(stem.ptr[at + 1]))
            continue;
        memcpy(log + at, extension.ptr, extension.len);
        log[at + extension.len] = '\0';
        void *found = lookup(context, log);
        if (found != NULL)
            return found;
    }
    return NULL;
}

void *rotation_find_log(const char *path, log_lookup *lookup, void *context)
{
    g_autofree char *log = g_strndup(path, rotation_unpacked_len(path));
    void *found = path[strlen(log)] != '\0' ? lookup(context, log) : NULL;
    if (found != NULL)
        return found;
    if (!g_str_has_suffix(log, ".old") && !g_str_has_suffix(log, ".bak"))
        return find_without_stamp(span_of(log), SPAN(""), lookup, context);
    *strrchr(log, '.') = '\0';
    return lookup(context, log);
}

void *rotation_find_kin(const char *path, log_lookup *lookup, void *context)
{
    const char *name = name_in(path), *end = path + rotation_unpacked_len(path);
    const char *dot = memrchr(name, '.', (size_t)(end - name));
    if (dot == NULL || !g_ascii_isalpha(dot[1]))
        return NULL;
    return find_without_stamp(span_between(path, dot), span_between(dot, end), lookup, context);
}

static void *has_name(void *name, const char *log)
{
    return strcmp(name_in(log), name) == 0 ? name : NULL;
}

bool rotation_is_named_for(const char *path, const char *log)
{
    char *name = strrchr(log, '/') + 1;
    return rotation_find_log(path, has_name, name) || rotation_find_kin(path, has_name, name);
}

/* A name up to its stamp, and the width of the stamp's first number unless that is a count. */
static struct span style_of(const char *path, const char *log, size_t *width)
{
    enum { WIDEST_COUNT = 3 };
    const char *name = name_in(path), *at = name;
    for (const char *own = name_in(log); *own != '\0' && *own == *at; own++)
        at++;
    at += strcspn(at, "0123456789");
    *width = MAX(strspn(at, "0123456789"), WIDEST_COUNT);
    return span_between(name, MIN(at, path + rotation_unpacked_len(path)));
}

bool rotation_styles_agree(const char *a, const char *b, const char *log)
{
    size_t a_width, b_width;
    return span_equal(style_of(a, log, &a_width), style_of(b, log, &b_width)) && a_width == b_width;
}

bool rotation_shares_stem(const char *path, const char *log)
{
    const char *name = name_in(log);
    return strncmp(name_in(path), name, strcspn(name + 1, ".") + 1) == 0;
}

char *rotation_shape(const char *path)
{
    char *shape = g_strndup(name_in(path), rotation_unpacked_len(name_in(path))), *end = shape;
    for (const char *at = shape; *at != '\0'; at++) {
        if (!is_digit(*at))
            *end++ = *at;
        else if (!is_digit(at[1]))
            *end++ = '#';
    }
    *end = '\0';
    return shape;
}
