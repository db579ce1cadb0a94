---Steps that change, filter or summarise events.
return {}
