#include "net/webhdfs.h"

#include "base/error.h"
#include "event/options.h"
#include "text/json.h"

#define API_PATH "/webhdfs/v1"

enum { LONGEST_LISTING_BYTES = 32 << 20 };

struct webhdfs {
    struct http_client *client;
    char **urls;
    guint url_count, active;
    char *identity; /* query parameters, each after an ampersand */
    char *token_file;
    GHashTable *calls;
};

struct call {
    struct webhdfs *hdfs;
    struct webhdfs_call given;
    char *target; /* what follows the base URL */
    char *token;
    guint node, tried;
    char **troubles; /* by node, so that the message is the same whichever was asked first */
    bool redirected, received;
    bool unanswered; /* a node may have carried it out without saying so */
};

static void call_free(void *pointer)
{
    struct call *call = pointer;
    for (guint i = 0; i < call->hdfs->url_count; i++)
        g_free(call->troubles[i]);
    g_free(call->troubles);
    g_free(call->target);
    g_free(call->token);
    g_free(call);
}

static void finish(struct call *call, struct webhdfs_reply reply)
{
    if (reply.exception == NULL)
        reply.exception = "";
    call->given.done(call->given.context, &reply);
    g_hash_table_remove(call->hdfs->calls, call);
}

/* The scheme, host and port, to g_free; NULL if it is not an HTTP URL. */
static char *origin_of(const char *url)
{
    g_autofree char *scheme = NULL, *host = NULL;
    int port;
    if (!g_uri_split_network(url, G_URI_FLAGS_ENCODED | G_URI_FLAGS_PARSE_RELAXED, &scheme, &host,
                             &port, NULL))
        return NULL;
    bool secure = strcmp(scheme, "https") == 0;
    if (!secure && strcmp(scheme, "http") != 0)
        return NULL;
    int usual_port = secure ? 443 : 80;
    return g_uri_join(G_URI_FLAGS_NONE, scheme, NULL, host, port < 0 ? usual_port : port, "", NULL,
                      NULL);
}

static bool is_configured(const struct webhdfs *hdfs, const char *origin)
{
    for (guint i = 0; i < hdfs->url_count; i++) {
        g_autofree char *known = origin_of(hdfs->urls[i]);
        if (g_ascii_strcasecmp(known, origin) == 0)
            return true;
    }
    return false;
}

/* The first line says what happened; a stack trace follows it. */
static char *first_line(const struct call *call, struct span message)
{
    GString *text = g_string_new_len(message.ptr, (gssize)message.len);
    if (call->token != NULL)
        g_string_replace(text, call->token, "***", 0);
    g_string_truncate(text, strcspn(text->str, "\r\n"));
    return g_string_free(text, false);
}

static char *describe(const struct call *call, const struct http_reply *reply,
                      const struct value *remote)
{
    if (reply->status == 0)
        return g_strdup(reply->problem);
    if (remote != NULL) {
        g_autofree char *name = first_line(call, option_span(remote, "exception"));
        g_autofree char *message = first_line(call, option_span(remote, "message"));
        g_autofree char *text = g_strdup_printf("%s: %s", name, message);
        return http_describe(call->hdfs->client, &(struct http_reply){ .status = reply->status,
                                                                       .body = span_of(text) });
    }
    bool refused = reply->status == 401 || reply->status == 403;
    return g_strdup_printf("HTTP %ld%s", reply->status,
                           refused ? "; check auth, user and token_file, and that a Kerberos "
                                     "ticket has not expired"
                           : reply->status < 500 ? ", which is not an answer of WebHDFS; check url"
                                                 : "");
}

static void on_reply(void *context, const struct http_reply *reply);

static bool pass_on(void *context, struct span piece)
{
    struct call *call = context;
    call->received = true;
    return call->given.receive(call->given.context, piece);
}

static void send_to(struct call *call, const char *url, bool anonymous)
{
    /* HttpFS wants the type, and a server that guards against forged requests the other header. */
    static const char *const headers[] = { "Content-Type: application/octet-stream",
                                           "X-XSRF-HEADER: runnel", NULL };
    bool with_file = call->redirected && call->given.file_bytes > 0;
    struct http_request request = {
        .method = call->given.method,
        .url = url,
        .headers = with_file ? headers : headers + 1,
        .file = call->given.file,
        .file_bytes = with_file ? call->given.file_bytes : 0,
        .reply_bytes = LONGEST_LISTING_BYTES,
        .receive = call->given.receive ? pass_on : NULL,
        .anonymous = anonymous,
        .done = on_reply,
        .context = call,
    };
    http_start(call->hdfs->client, &request);
}

static void ask_node(struct call *call)
{
    g_autofree char *url = g_strconcat(call->hdfs->urls[call->node], call->target, NULL);
    send_to(call, url, false);
}

/* A DataNode finds all that it needs in the location. Only a gateway, which redirects to itself,
 * gets the credentials again. */
static void follow(struct call *call, const char *location)
{
    const char *base = call->hdfs->urls[call->node];
    g_autofree char *origin = origin_of(location);
    if (origin == NULL || (g_str_has_prefix(base, "https:") && g_str_has_prefix(origin, "http:"))) {
        g_autofree char *error =
            g_strdup_printf("%s redirects %s to %s, which is not followed", base, call->given.op,
                            origin ? "a server without TLS" : "something that is not an HTTP URL");
        finish(call, (struct webhdfs_reply){ .error = error });
        return;
    }
    call->redirected = true;
    g_free(call->troubles[call->node]);
    call->troubles[call->node] = g_strdup_printf("%s redirects to %s", base, origin);
    send_to(call, location, !is_configured(call->hdfs, origin));
}

static void fail_over(struct call *call, const char *trouble)
{
    struct webhdfs *hdfs = call->hdfs;
    call->troubles[call->node] = g_strdup_printf("%s: %s", hdfs->urls[call->node], trouble);
    call->node = (call->node + 1) % hdfs->url_count;
    if (++call->tried < hdfs->url_count) {
        ask_node(call);
        return;
    }
    g_autofree char *error = g_strjoinv("; ", call->troubles);
    finish(call, (struct webhdfs_reply){ .error = error, .declined = !call->unanswered });
}

static void on_reply(void *context, const struct http_reply *reply)
{
    struct call *call = context;
    if (reply->status == 307 && reply->location != NULL && !call->redirected) {
        follow(call, reply->location);
        return;
    }
    AUTO_ARENA arena = { 0 };
    struct value json;
    bool accepted = reply->status / 100 == 2;
    bool is_json =
        reply->body.len > 0 && json_read(reply->body, &arena, &json, &(struct json_failure){ 0 });
    if (accepted && (call->redirected || call->given.file_bytes == 0) &&
        (is_json || reply->body.len == 0)) {
        call->hdfs->active = call->node;
        finish(call, (struct webhdfs_reply){ .json = is_json ? &json : NULL });
        return;
    }

    const struct value *remote = is_json ? value_get(&json, "RemoteException") : NULL;
    g_autofree char *exception = first_line(call, option_span(remote, "exception"));
    g_autofree char *trouble = describe(call, reply, remote);
    /* A standby that is shown a token wraps its refusal in a SecurityException. */
    bool is_active = remote != NULL && strstr(trouble, "StandbyException") == NULL &&
                     strcmp(exception, "RetriableException") != 0;
    if (!is_active && !call->redirected && !call->received) {
        call->unanswered |= remote == NULL && !reply->unsent;
        fail_over(call, trouble);
        return;
    }
    if (is_active)
        call->hdfs->active = call->node;
    g_autofree char *error = g_strdup_printf(
        "%s: %s", call->redirected ? call->troubles[call->node] : call->hdfs->urls[call->node],
        trouble);
    finish(call, (struct webhdfs_reply){ .error = error, .exception = exception });
}

/* Escaped, to g_free. */
static char *read_token(const char *path, char **error)
{
    g_autofree char *text = NULL;
    g_autoptr(GError) problem = NULL;
    gsize len;
    if (!g_file_get_contents(path, &text, &len, &problem))
        error_set(error, "token_file: %s", problem->message);
    else if (strlen(text) < len || *g_strstrip(text) == '\0' || strpbrk(text, " \n\"") != NULL)
        error_set(error, "token_file: %s must hold only the urlString of a delegation token", path);
    else
        return g_uri_escape_string(text, NULL, false);
    return NULL;
}

void webhdfs_start(struct webhdfs *hdfs, const struct webhdfs_call *given)
{
    struct call *call = g_new(struct call, 1);
    *call = (struct call){ .hdfs = hdfs,
                           .given = *given,
                           .node = hdfs->active,
                           .troubles = g_new0(char *, hdfs->url_count + 1) };
    g_hash_table_add(hdfs->calls, call);
    g_autofree char *error = NULL;
    if (hdfs->token_file != NULL && (call->token = read_token(hdfs->token_file, &error)) == NULL) {
        finish(call, (struct webhdfs_reply){ .error = error });
        return;
    }
    g_autofree char *path = g_uri_escape_string(given->path, "/=", false);
    call->target =
        g_strconcat(path, "?op=", given->op, given->parameters ? "&" : "",
                    given->parameters ? given->parameters : "", hdfs->identity,
                    call->token ? "&delegation=" : "", call->token ? call->token : "", NULL);
    ask_node(call);
}

static char *base_url(const char *url, char **error)
{
    g_autofree char *origin = origin_of(url);
    if (origin == NULL || strchr(url, '?') != NULL) {
        error_set(error, "url must be the HTTP address of a NameNode or gateway, such as "
                         "\"http://namenode:9870\", with no query in it");
        return NULL;
    }
    g_autofree char *base = g_strdup(url);
    for (size_t len = strlen(base); base[len - 1] == '/'; len--)
        base[len - 1] = '\0';
    return g_strconcat(base, g_str_has_suffix(base, API_PATH) ? "" : API_PATH, NULL);
}

static void add_parameter(GString *query, const char *name, const char *value)
{
    if (value == NULL)
        return;
    g_string_append_printf(query, "&%s=", name);
    g_string_append_uri_escaped(query, value, NULL, false);
}

/* With no other identity, Hadoop's own client also goes by the name of the local user. */
static char *identity_of(const struct value *options)
{
    const struct value *auth = value_get(options, "auth");
    bool authenticates = option_integer(auth, "kerberos") || option_text(auth, "user") ||
                         option_text(auth, "token") || option_text(options, "token_file");
    const char *user = option_text(options, "user");
    GString *query = g_string_new(NULL);
    add_parameter(query, "user.name", user || authenticates ? user : g_get_user_name());
    add_parameter(query, "doas", option_text(options, "proxy_user"));
    return g_string_free(query, false);
}

struct webhdfs *webhdfs_new(const struct value *options, char **error)
{
    struct value urls = option_list(options, "url");
    struct webhdfs *hdfs = g_new0(struct webhdfs, 1);
    hdfs->calls = g_hash_table_new_full(NULL, NULL, call_free, NULL);
    hdfs->identity = identity_of(options);
    hdfs->token_file = g_strdup(option_text(options, "token_file"));
    hdfs->urls = g_new0(char *, urls.len + 1);
    hdfs->url_count = urls.len;
    bool ok = urls.len > 0 || fail(error, "url is required");
    for (guint i = 0; ok && i < urls.len; i++)
        ok = (hdfs->urls[i] = base_url(urls.items[i].text, error)) != NULL;
    if (ok && (hdfs->client = http_client_new(options, error)) != NULL)
        return hdfs;
    webhdfs_free(hdfs);
    return NULL;
}

void webhdfs_free(struct webhdfs *hdfs)
{
    if (hdfs == NULL)
        return;
    g_clear_pointer(&hdfs->client, http_client_free);
    g_hash_table_unref(hdfs->calls);
    g_strfreev(hdfs->urls);
    g_free(hdfs->identity);
    g_free(hdfs->token_file);
    g_free(hdfs);
}

struct http_client *webhdfs_client(const struct webhdfs *hdfs)
{
    return hdfs->client;
}

const char *const *webhdfs_urls(const struct webhdfs *hdfs)
{
    return (const char *const *)hdfs->urls;
}
