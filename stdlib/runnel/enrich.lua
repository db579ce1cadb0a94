---Steps that add fields to events.
return {
  customer = require "runnel.enrich.customer",
  host = require "runnel.enrich.host",
}
