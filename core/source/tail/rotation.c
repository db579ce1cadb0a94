#include "source/tail/rotation.h"

#include "base/span.h"

static const char *name_in(const char *path)
{
    return strrchr(path, '/') + 1;
}

static bool cut_suffix(char *text, const char *suffix)
{
    bool found = g_str_has_suffix(text, suffix);
    if (found)
        text[strlen(text) - strlen(suffix)] = '\0';
    return found;
}

void *rotation_find_log(GHashTable *logs, const char *path)
{
    g_autofree char *log = g_strdup(path);
    bool compressed = cut_suffix(log, ".gz");
    char *stamp = log + strlen(log);
    while (strchr("0123456789._-T:", stamp[-1]) != NULL)
        stamp--;
    for (; *stamp != '\0'; stamp++) {
        char separator = *stamp;
        if (strchr("._-", separator) == NULL || !is_digit(stamp[1]))
            continue;
        *stamp = '\0';
        void *found = g_hash_table_lookup(logs, log);
        if (found != NULL)
            return found;
        *stamp = separator;
    }
    return cut_suffix(log, ".old") || compressed ? g_hash_table_lookup(logs, log) : NULL;
}

bool rotation_shares_stem(const char *path, const char *log)
{
    const char *name = name_in(log);
    return strncmp(name_in(path), name, strcspn(name + 1, ".") + 1) == 0;
}

char *rotation_shape(const char *path)
{
    char *shape = g_strdup(name_in(path)), *end = shape;
    cut_suffix(shape, ".gz");
    for (const char *at = shape; *at != '\0'; at++) {
        if (!is_digit(*at))
            *end++ = *at;
        else if (!is_digit(at[1]))
            *end++ = '#';
    }
    *end = '\0';
    return shape;
}
