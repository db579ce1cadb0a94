#include "base/buffer.h"

void buffer_grow(struct buffer *buffer, size_t extra)
{
    buffer->room = MAX(buffer->len + extra + 1, MAX(buffer->room * 2, 64));
    buffer->data = g_realloc(buffer->data, buffer->room + PADDING);
}

void buffer_free(struct buffer *buffer)
{
    g_free(buffer->data);
    *buffer = (struct buffer){ 0 };
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    buffer_add(buffer, span_of(text));
}
