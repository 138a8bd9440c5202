  $ . "$TESTDIR/support/transcript.sh"

A pipeline can be tested with no model. Rules are matched against each record, and the first match wins.

  $ cat > judge.jsonl <<'END'
  > {"match": "(?i)cache", "reply": true}
  > {"match": "", "reply": false}
  > END
  $ cat > writer.jsonl <<'END'
  > {"match": "CDN", "reply": "Files are cached for a year."}
  > {"match": "^#", "reply": "Responses are cached."}
  > END
  $ cat "$TESTDIR"/../examples/docs/*.md |
  >   AI_MOCK=judge.jsonl ai-filter "about caching" |
  >   AI_MOCK=writer.jsonl ai-map "summarize"
  {"text":"Responses are cached."}
  {"text":"Responses are cached."}
  {"text":"Files are cached for a year."}

Text from a named file says where it came from, and a table keeps its columns.

  $ export AI_MOCK=judge.jsonl
  $ printf '[INFO] up\n[WARN] cache is full\n' > app.log
  $ ai-filter "about caching" app.log
  {"text":"[WARN] cache is full","source":"app.log","line":2}
  $ ai-filter --invert --raw "about caching" app.log
  [INFO] up
  $ printf 'id,text\n007,cold cache\n008,hot soup\n' | ai-filter "about caching"
  {"id":"007","text":"cold cache"}

As a condition:

  $ ai-filter -q "about caching" app.log && echo found
  found
  $ echo soup | ai-filter -q "about caching"
  [1]

A record that no rule matches is not sent to a real model.

  $ printf '# Title\nsoup\n\n# Other\nsalt\n' | AI_MOCK=writer.jsonl ai-map --split lines -r shorten
  ai-map: stdin:2: no mock rule matches "soup"; add one to AI_MOCK or pipebee.mock()
  ai-map: stdin:5: no mock rule matches "salt"; add one to AI_MOCK or pipebee.mock()
  Responses are cached.
  Responses are cached.
  [3]

A wrong call is one line.

  $ ai-filter
  ai-filter: Missing argument 'CRITERION'; see ai-filter --help
  [2]
  $ ai-filter x absent.md
  ai-filter: absent.md: No such file or directory
  [2]
  $ ai -n -m antropic hi
  ai: -m: a model is PROVIDER or PROVIDER:MODEL, and 'antropic' is no provider; did you mean anthropic?
  [2]
