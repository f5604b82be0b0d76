version: 1
disable_existing_loggers: false

handlers:
  progress:
    class: logging.StreamHandler
  problems:
    class: logging.StreamHandler
    level: WARNING

loggers:
  mdd_kedro:
    level: INFO
    handlers: [progress]
    propagate: false

root:
  level: WARNING
  handlers: [problems]
