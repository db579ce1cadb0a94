---Steps that read fields and times out of text. An event that one cannot read goes on with `_error`.
return {
  apache = require "runnel.parse.apache",
  container = require "runnel.parse.container",
  csv = require "runnel.parse.csv",
  json = require "runnel.parse.json",
  json_time = require "runnel.parse.json_time",
  log4j = require "runnel.parse.log4j",
  regex = require "runnel.parse.regex",
  split = require "runnel.parse.split",
  time = require "runnel.parse.time",
}
