# Refuses nothing, surges nothing, steers nothing and evicts nothing, but reports what it would have done.
guard:
  config:
    defaults:
      mode: warn
steering:
  enabled: false
cmdOptions:
  dry-run: true
