/* Publishes a sealed file as an S3 object, with one PUT that is refused if the object exists. */
#include "event/options.h"
#include "sink/destination.h"

enum { LONGEST_KEY = 1024 };

struct s3 {
    struct destination base;
    const char *url; /* of the bucket, with no slash at its end */
};

/* The text of an element of an error reply, to g_free; NULL if there is none. */
static char *element(struct span body, const char *tag)
{
    const char *start = g_strstr_len(body.ptr, (gssize)body.len, tag);
    if (start == NULL)
        return NULL;
    start += strlen(tag);
    const char *end = memchr(start, '<', (size_t)(span_end(body) - start));
    return end ? g_strndup(start, (size_t)(end - start)) : NULL;
}

/* The rest of an error reply differs for each request, and may repeat the access key. */
static void on_reply(void *context, const struct http_reply *reply)
{
    struct upload *upload = context;
    const struct s3 *s3 = (const struct s3 *)upload->destination;
    g_autofree char *code = element(reply->body, "<Code>");
    g_autofree char *message = element(reply->body, "<Message>");
    /* The name is this agent's alone, so an object that has it is an earlier copy of this one. */
    if ((reply->status == 200 && reply->body.len == 0 && reply->has_etag) ||
        (reply->status == 412 && g_strcmp0(code, "PreconditionFailed") == 0)) {
        upload_published(upload);
        return;
    }
    g_autofree char *text =
        code ? g_strjoin(": ", code, message, NULL)
             : g_strdup(reply->status >= 500 ? "" : "not an answer of S3; check url");
    struct http_reply brief = *reply;
    brief.body = span_of(text);
    g_autofree char *why = http_describe(s3->base.client, &brief);
    upload_failed(upload,
                  g_strdup_printf("cannot write to %s%s%s: %s", s3->url, upload->file.base,
                                  upload->file.partition, why),
                  g_strcmp0(code, "AccessDenied") == 0);
}

static void start(struct upload *upload)
{
    static const char *const headers[] = { "If-None-Match: *",
                                           "Content-Type: application/octet-stream", NULL };
    const struct s3 *s3 = (const struct s3 *)upload->destination;
    const struct sealed *file = &upload->file;
    g_autofree char *key = g_strconcat(file->base, file->partition, file->name, NULL);
    /* libcurl signs the URL as it is written, so that must be the canonical form. */
    g_autofree char *escaped = g_uri_escape_string(key, "/", false);
    g_autofree char *url = g_strconcat(s3->url, escaped, NULL);
    struct http_request request = {
        .method = "PUT",
        .url = url,
        .headers = headers,
        .file = upload->fd,
        .file_bytes = upload->bytes,
        .done = on_reply,
        .context = upload,
    };
    http_start(s3->base.client, &request);
}

static struct destination *create(const struct value *options, char **error)
{
    struct http_client *client = http_client_new(options, error);
    if (client == NULL)
        return NULL;
    struct s3 *s3 = g_new(struct s3, 1);
    *s3 = (struct s3){ { client }, option_text(options, "url") };
    return &s3->base;
}

static void release(struct destination *destination)
{
    http_client_free(destination->client);
    g_free(destination);
}

struct sink *s3_sink_new(const struct value *options, char **error)
{
    static const struct destination_ops ops = { create, start, NULL, NULL, release, LONGEST_KEY };
    return remote_sink_new(&ops, options, error);
}
