/* Calls on HDFS through its REST interface, served by NameNodes, HttpFS or Knox: addresses,
 * identity, failover, redirects and error replies. It belongs to the thread of its HTTP client. */
#pragma once

#include "net/http.h"

struct webhdfs;

/* Reads the options that lua/runnel/webhdfs.lua declares: "url", "user", "proxy_user" and
 * "token_file", and those of http_client_new. Checks them and has no side effects. */
struct webhdfs *webhdfs_new(const struct value *options, char **error);

/* Abandons the calls in flight, without calling them back. */
void webhdfs_free(struct webhdfs *hdfs);

/* For http_poll and http_wake. */
struct http_client *webhdfs_client(const struct webhdfs *hdfs);

/* The base URLs, ending with NULL. They hold no secret. */
const char *const *webhdfs_urls(const struct webhdfs *hdfs);

struct webhdfs_reply {
    const char *error;     /* NULL on success. Never holds a secret */
    const char *exception; /* such as "FileNotFoundException", or empty */
    bool declined;         /* every node was on standby or out of reach, so none carried it out */
    const struct value *json; /* what a NameNode answered, or NULL */
};

struct webhdfs_call {
    const char *method, *op; /* static, such as "GET" and "LISTSTATUS" */
    const char *path;        /* absolute, and not escaped. Copied */
    const char *parameters;  /* escaped already, such as "offset=0&length=9"; or NULL. Copied */
    /* If `file_bytes` is not 0, that much of this file goes to where the server redirects. */
    int file;
    uint64_t file_bytes;
    /* For OPEN: takes the data piece by piece. It may not start calls, and returns false to give
     * up. */
    bool (*receive)(void *context, struct span piece);
    /* The reply lasts only during the call, which may start other calls. It may come before
     * webhdfs_start returns. */
    void (*done)(void *context, const struct webhdfs_reply *reply);
    void *context;
};

/* Asks the NameNode that answered last, and then each of the others if that is down or on standby.
 * So an operation may be carried out twice, but a file is sent or received only once. */
void webhdfs_start(struct webhdfs *hdfs, const struct webhdfs_call *call);

static inline bool webhdfs_not_found(const struct webhdfs_reply *reply)
{
    return strcmp(reply->exception, "FileNotFoundException") == 0;
}
