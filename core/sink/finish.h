/* Making local outputs durable and visible: a writer's cut, and the recovery that completes or
 * undoes what a stopped writer left. */
#pragma once

#include "sink/output.h"

struct sink_cut *finish_new(const struct sink_setting *setting);

/* Both add the output's row to the ledger, and its file to what the cut will sync. */
void finish_add_open(struct sink_cut *cut, struct output *output, struct ledger *ledger,
                     char **error);
/* Takes the output. */
void finish_add_closed(struct sink_cut *cut, struct output *output, struct ledger *ledger);

/* The cut's outputs. Of hidden files, only the closed ones have a final path. */
const GPtrArray *finish_outputs(const struct sink_cut *cut);

bool finish_sync(struct sink_cut *cut, char **error);
bool finish_publish(struct sink_cut *cut, char **error);

/* Cuts each output back to its committed length, publishes the hidden ones, and drops the rows. */
bool finish_recover(const struct sink_setting *setting, char **error);
