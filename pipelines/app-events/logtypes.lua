-- For each log type: its files, and a JSON pointer to its time.
return {
  { name = "start", paths = "logs/start/*.log", time = "/app_active/time" },
  { name = "event", paths = "logs/event/*.log", time = "/wzk_event/0/time" },
}
