# Refuses nothing, surges nothing and evicts nothing, but reports what it would have done.
guard:
  config:
    defaults:
      mode: warn
cmdOptions:
  dry-run: true
