/* Runs sample input through a plan's real steps, touching no state and no sink. */
#pragma once

#include "script/plan.h"

/* Gives the plan's Lua the function `host.trial`, which lua/runnel/testing.lua describes. */
void trial_offer(struct plan *plan);
