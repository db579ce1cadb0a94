/* Committing ledgers and reading rows. */
#include "base/clock.h"
#include "base/error.h"
#include "base/pack.h"
#include "state/database.h"

sqlite3_stmt *database_prepare(struct store *store, const char *sql)
{
    sqlite3_stmt *statement = NULL;
    sqlite3_prepare_v2(store->database, sql, -1, &statement, NULL);
    return statement;
}

bool database_fail(struct store *store, char **error)
{
    return fail(error, "%s/state.db: %s", store->directory, sqlite3_errmsg(store->database));
}

static struct span bind_bytes(sqlite3_stmt *statement, int index, struct span bytes)
{
    sqlite3_bind_blob64(statement, index, bytes.ptr, bytes.len, SQLITE_STATIC);
    return bytes;
}

static bool apply_change(struct store *store, struct unpacker *in)
{
    static const char *const sql[] = {
        [CHANGE_PUT] = "INSERT OR REPLACE INTO rows VALUES (?, ?, ?, ?)",
        [CHANGE_DELETE] = "DELETE FROM rows WHERE owner = ? AND key = ?",
        [CHANGE_ADD_LETTER] = "INSERT INTO letters (place, reason, event, at_ms) "
                              "VALUES (CAST(? AS TEXT), CAST(? AS TEXT), ?, ?)",
        [CHANGE_DELETE_LETTER] = "DELETE FROM letters WHERE id = ?",
    };
    uint64_t change = unpack_number(in);
    g_assert(change < CHANGE_KINDS);
    if (store->changes[change] == NULL)
        store->changes[change] = database_prepare(store, sql[change]);
    sqlite3_stmt *statement = store->changes[change];

    if (change == CHANGE_ADD_LETTER) {
        for (int i = 1; i <= 3; i++)
            bind_bytes(statement, i, unpack_bytes(in));
        sqlite3_bind_int64(statement, 4, clock_wall_ns() / NS_PER_MS);
    } else if (change == CHANGE_DELETE_LETTER) {
        sqlite3_bind_int64(statement, 1, unpack_signed(in));
    } else {
        uint64_t owner = unpack_number(in);
        sqlite3_bind_int64(statement, 1, (int64_t)owner);
        struct span key = bind_bytes(statement, 2, unpack_bytes(in));
        if (change == CHANGE_PUT) {
            struct span value = bind_bytes(statement, 3, unpack_bytes(in));
            sqlite3_bind_int64(statement, 4, row_checksum(owner, key, value));
        }
    }
    sqlite3_step(statement);
    return statement != NULL && sqlite3_reset(statement) == SQLITE_OK;
}

/* Returns SQLite's result code. */
static int transact(struct store *store, const struct ledger *ledger, char **error)
{
    bool ok = sqlite3_exec(store->database, "BEGIN IMMEDIATE", NULL, NULL, NULL) == SQLITE_OK;
    for (struct unpacker in = { .rest = buffer_span(&ledger->changes) }; ok && in.rest.len > 0;)
        ok = apply_change(store, &in);
    if (ok && sqlite3_exec(store->database, "COMMIT", NULL, NULL, NULL) == SQLITE_OK)
        return SQLITE_OK;
    int code = sqlite3_errcode(store->database);
    database_fail(store, error);
    sqlite3_exec(store->database, "ROLLBACK", NULL, NULL, NULL);
    return code == SQLITE_OK ? SQLITE_ERROR : code;
}

bool store_commit(struct store *store, struct ledger *ledger, char **error)
{
    if (ledger->changes.len == 0)
        return true;
    HOLD(&store->lock);
    g_autofree char *first_error = NULL;
    int code = transact(store, ledger, &first_error);
    if ((code == SQLITE_FULL || code == SQLITE_IOERR) && store_spend_reserve(store))
        code = transact(store, ledger, &first_error);
    if (code != SQLITE_OK)
        return fail(error, "%s", first_error);
    ledger_free(ledger);
    store->changed_since_backup = true;
    return true;
}

bool store_get(struct store *store, uint64_t owner, struct span key, struct buffer *value)
{
    HOLD(&store->lock);
    g_autoptr(sqlite3_stmt) query =
        database_prepare(store, "SELECT value FROM rows WHERE owner = ? AND key = ?");
    sqlite3_bind_int64(query, 1, (int64_t)owner);
    bind_bytes(query, 2, key);
    int code = sqlite3_step(query);
    /* Every row was read at start-up. To go on as if this one were absent would lose data. */
    if (code != SQLITE_ROW && code != SQLITE_DONE)
        g_error("%s/state.db: %s", store->directory, sqlite3_errmsg(store->database));
    if (code == SQLITE_ROW)
        buffer_add(value, database_column(query, 0));
    return code == SQLITE_ROW;
}

bool store_each(struct store *store, uint64_t owner, store_visitor *visit, void *context,
                char **error)
{
    HOLD(&store->lock);
    g_autoptr(sqlite3_stmt) query =
        database_prepare(store, "SELECT key, value FROM rows WHERE owner = ? ORDER BY key");
    sqlite3_bind_int64(query, 1, (int64_t)owner);
    int code;
    while ((code = sqlite3_step(query)) == SQLITE_ROW)
        visit(context, database_column(query, 0), database_column(query, 1));
    return code == SQLITE_DONE || database_fail(store, error);
}

bool database_read_rows(struct store *store, struct ledger *rows)
{
    g_autoptr(sqlite3_stmt) query =
        database_prepare(store, "SELECT owner, key, value, checksum FROM rows");
    int code;
    while ((code = sqlite3_step(query)) == SQLITE_ROW) {
        uint64_t owner = (uint64_t)sqlite3_column_int64(query, 0);
        struct span key = database_column(query, 1), value = database_column(query, 2);
        if (sqlite3_column_int64(query, 3) != row_checksum(owner, key, value))
            return false;
        if (rows != NULL)
            ledger_put(rows, owner, key, value);
    }
    return code == SQLITE_DONE;
}
