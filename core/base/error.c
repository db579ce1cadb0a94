#include "base/error.h"

#include <errno.h>
#include <glib.h>

void error_set(char **error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_free(*error);
    *error = message;
}

void error_set_errno(char **error, const char *format, ...)
{
    int cause = errno;
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *what = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    error_set(error, "%s: %s", what, g_strerror(cause));
    errno = cause;
}
