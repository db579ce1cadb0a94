#include "state/memory.h"

#include "base/pack.h"
#include "base/thread.h"

/* What a batch may leave to be undone, and about what each change costs besides its bytes. */
enum { MOST_UNDO_BYTES = 128 << 20, UNDO_OVERHEAD = 200 };

struct table {
    GQueue by_age; /* of entries that have a value */
    size_t bytes;
};

/* An entry with no value stands for a deleted key until that is saved. */
struct entry {
    struct span row_key; /* the packed table name, then the key */
    struct table *table;
    GBytes *value;
    uint64_t written; /* orders the entries by age */
    uint64_t undoable_in_call;
    GList age_link;
    char bytes[];
};

struct undo {
    struct entry *entry;
    GBytes *value;
    uint64_t written;
};

struct memory {
    pthread_mutex_t lock;
    GHashTable *tables;  /* by name */
    GHashTable *entries; /* a set, by row_key */
    GHashTable *changed; /* a set of entries */
    GArray *undos;
    struct buffer probe;
    uint64_t clock, call;
    guint call_start;
    size_t undo_bytes, undo_bytes_at_call;
    bool frozen;
};

static guint hash_entry(const void *entry)
{
    return (guint)hash_bytes(*(const struct span *)entry);
}

static gboolean same_entry(const void *a, const void *b)
{
    return span_equal(*(const struct span *)a, *(const struct span *)b);
}

static void free_entry(void *entry)
{
    g_bytes_unref(((struct entry *)entry)->value);
    g_free(entry);
}

static void clear_undo(void *undo)
{
    g_bytes_unref(((struct undo *)undo)->value);
}

static struct table *table_named(struct memory *memory, struct span name)
{
    g_autofree char *text = g_strndup(name.ptr, name.len);
    struct table *table = g_hash_table_lookup(memory->tables, text);
    if (table == NULL)
        g_hash_table_insert(memory->tables, g_steal_pointer(&text),
                            table = g_new0(struct table, 1));
    return table;
}

static struct entry *find(struct memory *memory, struct span table, struct span key, bool create)
{
    memory->probe.len = 0;
    pack_bytes(&memory->probe, table);
    buffer_add(&memory->probe, key);
    struct span row_key = buffer_span(&memory->probe);
    struct entry *entry = g_hash_table_lookup(memory->entries, &row_key);
    if (entry != NULL || !create)
        return entry;
    entry = g_malloc0(sizeof *entry + row_key.len);
    entry->row_key = (struct span){ memcpy(entry->bytes, row_key.ptr, row_key.len), row_key.len };
    entry->table = table_named(memory, table);
    entry->age_link.data = entry;
    g_hash_table_add(memory->entries, entry);
    return entry;
}

/* Takes `value`, which may be NULL, and returns the old one. */
static GBytes *exchange(struct entry *entry, GBytes *value, uint64_t written)
{
    struct table *table = entry->table;
    GBytes *old = entry->value;
    if (old != NULL) {
        g_queue_unlink(&table->by_age, &entry->age_link);
        table->bytes -= entry->row_key.len + g_bytes_get_size(old);
    }
    if (value != NULL) {
        g_queue_push_tail_link(&table->by_age, &entry->age_link);
        table->bytes += entry->row_key.len + g_bytes_get_size(value);
    }
    entry->value = value;
    entry->written = written;
    return old;
}

static void change(struct memory *memory, struct entry *entry, GBytes *value)
{
    struct undo undo = { .entry = entry, .written = entry->written };
    undo.value = exchange(entry, value, ++memory->clock);
    if (entry->undoable_in_call == memory->call) {
        g_bytes_unref(undo.value);
    } else {
        g_array_append_val(memory->undos, undo);
        memory->undo_bytes += UNDO_OVERHEAD + entry->row_key.len;
        memory->undo_bytes += undo.value ? g_bytes_get_size(undo.value) : 0;
    }
    entry->undoable_in_call = memory->call;
    g_hash_table_add(memory->changed, entry);
}

static void undo_back_to(struct memory *memory, guint count)
{
    for (guint i = memory->undos->len; i > count; i--) {
        struct undo *undo = &g_array_index(memory->undos, struct undo, i - 1);
        undo->value = exchange(undo->entry, undo->value, undo->written);
        if (undo->written == 0) { /* That change made the entry. */
            g_hash_table_remove(memory->changed, undo->entry);
            g_hash_table_remove(memory->entries, undo->entry);
        }
    }
    g_array_set_size(memory->undos, count);
    memory->call++;
}

static void load_row(void *context, struct span row_key, struct span value)
{
    struct memory *memory = context;
    struct unpacker key = { .rest = row_key }, in = { .rest = value };
    struct span table = unpack_bytes(&key);
    uint64_t written = unpack_number(&in);
    exchange(find(memory, table, key.rest, true), g_bytes_new(in.rest.ptr, in.rest.len), written);
    memory->clock = MAX(memory->clock, written);
}

static int compare_age(const void *a, const void *b, G_GNUC_UNUSED void *unused)
{
    return ((const struct entry *)a)->written < ((const struct entry *)b)->written ? -1 : 1;
}

struct memory *memory_new(void)
{
    struct memory *memory = g_new0(struct memory, 1);
    pthread_mutex_init(&memory->lock, NULL);
    memory->tables = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    memory->entries = g_hash_table_new_full(hash_entry, same_entry, free_entry, NULL);
    memory->changed = g_hash_table_new(NULL, NULL);
    memory->undos = g_array_new(false, false, sizeof(struct undo));
    g_array_set_clear_func(memory->undos, clear_undo);
    memory->call = 1;
    return memory;
}

struct memory *memory_load(struct store *store, char **error)
{
    struct memory *memory = memory_new();
    if (!store_each(store, OWNER_SCRIPT, load_row, memory, error)) {
        memory_free(memory);
        return NULL;
    }
    GHashTableIter tables;
    g_hash_table_iter_init(&tables, memory->tables);
    for (void *table; g_hash_table_iter_next(&tables, NULL, &table);)
        g_queue_sort(&((struct table *)table)->by_age, compare_age, NULL);
    return memory;
}

void memory_free(struct memory *memory)
{
    if (memory == NULL)
        return;
    g_array_unref(memory->undos);
    g_hash_table_unref(memory->changed);
    g_hash_table_unref(memory->entries);
    g_hash_table_unref(memory->tables);
    buffer_free(&memory->probe);
    g_free(memory);
}

bool memory_get(struct memory *memory, struct span table, struct span key, struct buffer *value)
{
    HOLD(&memory->lock);
    const struct entry *entry = find(memory, table, key, false);
    if (entry == NULL || entry->value == NULL)
        return false;
    buffer_add(value, bytes_span(entry->value));
    return true;
}

ssize_t memory_set(struct memory *memory, struct span table, struct span key, struct span value,
                   struct memory_limits limits)
{
    HOLD(&memory->lock);
    if (memory->undo_bytes > MOST_UNDO_BYTES)
        return -1;
    struct entry *entry = memory->frozen ? NULL : find(memory, table, key, value.len > 0);
    if (entry == NULL)
        return 0;
    change(memory, entry, value.len > 0 ? g_bytes_new(value.ptr, value.len) : NULL);
    ssize_t forgotten = 0;
    for (GQueue *by_age = &entry->table->by_age;
         by_age->length > limits.keys || entry->table->bytes > limits.bytes; forgotten++)
        change(memory, by_age->head->data, NULL);
    return forgotten;
}

size_t memory_keys(struct memory *memory, struct span table, struct buffer *keys)
{
    HOLD(&memory->lock);
    const GQueue *by_age = &table_named(memory, table)->by_age;
    for (GList *link = by_age->head; link != NULL; link = link->next) {
        struct unpacker key = { .rest = ((struct entry *)link->data)->row_key };
        unpack_bytes(&key);
        pack_bytes(keys, key.rest);
    }
    return by_age->length;
}

void memory_begin_call(struct memory *memory)
{
    HOLD(&memory->lock);
    memory->call++;
    memory->call_start = memory->undos->len;
    memory->undo_bytes_at_call = memory->undo_bytes;
}

void memory_undo_call(struct memory *memory)
{
    HOLD(&memory->lock);
    undo_back_to(memory, MIN(memory->call_start, memory->undos->len));
    memory->undo_bytes = memory->undo_bytes_at_call;
}

void memory_settle(struct memory *memory)
{
    HOLD(&memory->lock);
    g_array_set_size(memory->undos, 0);
    memory->undo_bytes = 0;
    memory->call++;
}

void memory_freeze(struct memory *memory)
{
    HOLD(&memory->lock);
    undo_back_to(memory, 0);
    memory->frozen = true;
}

void memory_save(struct memory *memory, struct ledger *ledger)
{
    HOLD(&memory->lock);
    AUTO_BUFFER row = { 0 };
    GHashTableIter changed;
    g_hash_table_iter_init(&changed, memory->changed);
    for (void *key; g_hash_table_iter_next(&changed, &key, NULL);) {
        struct entry *entry = key;
        if (entry->value == NULL) {
            ledger_delete(ledger, OWNER_SCRIPT, entry->row_key);
            g_hash_table_remove(memory->entries, entry);
            continue;
        }
        row.len = 0;
        pack_number(&row, entry->written);
        buffer_add(&row, bytes_span(entry->value));
        ledger_put(ledger, OWNER_SCRIPT, entry->row_key, buffer_span(&row));
    }
    g_hash_table_remove_all(memory->changed);
}
