---Steps that add fields to events.
return {
  customer = require "runnel.enrich.customer",
  host = require "runnel.enrich.host",
  lookup = require "runnel.enrich.lookup",
  static = require "runnel.enrich.static",
  static_file = require "runnel.enrich.static_file",
  timestamp = require "runnel.enrich.timestamp",
  uuid = require "runnel.enrich.uuid",
}
