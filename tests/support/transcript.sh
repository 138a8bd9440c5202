# Sourced first by each transcript: our commands by their path, and nothing of the developer's.
for name in $(compgen -e | grep -E '^(AI|PIPEBEE|ANTHROPIC|OPENAI|GEMINI|GOOGLE|OLLAMA|VOYAGE)_'); do unset "$name"; done
export PATH="$TESTDIR/../bin:$PATH" PIPEBEE_HOME="$PWD/state" XDG_CONFIG_HOME="$PWD/config" AI_MODE=mock-only
set -o pipefail
