  $ . "$TESTDIR/support/transcript.sh"

With no file there are defaults.

  $ pipebee config
  {"ai":{"max_cost_run":5.0,"max_cost_day":25.0,"cache":true,"cache_max_mb":1024,"history_text":false}}
  $ pipebee config get ai.model
  [1]

Changes keep the rest of the file as it was.

  $ export AI_CONFIG=mine.toml
  $ printf '[ai]\nmax_cost_run = 2  # careful\n' > mine.toml
  $ pipebee config set ai.model anthropic
  $ pipebee config set 'ai.prices."compat:llama3.2".input' 0.5
  $ cat mine.toml
  [ai]
  max_cost_run = 2  # careful
  model = "anthropic"
  
  [ai.prices."compat:llama3.2"]
  input = 0.5
  $ pipebee config unset ai.max_cost_run
  $ pipebee config get ai.max_cost_run
  5.0

A wrong setting is not saved.

  $ pipebee config set ai.max_cost_dya 1
  pipebee: mine.toml: unknown setting ai.max_cost_dya; did you mean max_cost_day?
  [2]
  $ pipebee config set ai.max_cost_day lots
  pipebee: mine.toml: ai.max_cost_day must be a number, 0 or more
  [2]
  $ pipebee config get ai.max_cost_day
  25.0
