---Steps that change, filter or summarise events.
return {
  dedupe = require "runnel.transform.dedupe",
  drop = require("runnel.transform.filter").drop,
  keep = require("runnel.transform.filter").keep,
  redact = require "runnel.transform.redact",
  remove = require "runnel.transform.remove",
  rename = require "runnel.transform.rename",
  replace = require "runnel.transform.replace",
  sample = require "runnel.transform.sample",
  throttle = require "runnel.transform.throttle",
  window = require "runnel.transform.window",
}
