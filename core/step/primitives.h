/* The constructors behind step_new, one for each "kind". docs/steps.md lists their options. */
#pragma once

#include "step/step.h"

struct step *match_step_new(const struct value *options, char **error);
struct step *json_step_new(const struct value *options, char **error);
struct step *json_time_step_new(const struct value *options, char **error);
struct step *time_step_new(const struct value *options, char **error);
struct step *pairs_step_new(const struct value *options, char **error);
struct step *set_step_new(const struct value *options, char **error);
struct step *columns_step_new(const struct value *options, char **error);
struct step *filter_step_new(const struct value *options, char **error);
struct step *sample_step_new(const struct value *options, char **error);
struct step *replace_step_new(const struct value *options, char **error);
struct step *remove_step_new(const struct value *options, char **error);
struct step *rename_step_new(const struct value *options, char **error);
struct step *lookup_step_new(const struct value *options, char **error);
struct step *redact_step_new(const struct value *options, char **error);
struct step *uuid_step_new(const struct value *options, char **error);
