version: 1
disable_existing_loggers: false

handlers:
  console:
    class: logging.StreamHandler

loggers:
  mdd_kedro:
    level: INFO

root:
  level: WARNING
  handlers: [console]
