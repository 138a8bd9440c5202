.DELETE_ON_ERROR:
.PHONY: setup demo test lint test-interop bench eval generate constraints install uninstall
SHELL := bash
.SHELLFLAGS := -eu -o pipefail -c

PYTHON ?= python3
PREFIX ?= $(HOME)/.local
EXTRAS ?= local,formats,web,vertex
VENV := .venv/bin
PEERS := $(CURDIR)/.peers
MCP_PATH := $(PEERS)/nodejs/bin:$(PEERS)/mcp/node_modules/.bin:$$PATH:$(PEERS)/mcp/bin
COMMANDS := $(notdir $(wildcard bin/*))

setup: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "pipebee needs Python 3.11 or later; set PYTHON")'
	test -x $(VENV)/pip || $(PYTHON) -m venv .venv
	$(VENV)/pip install --quiet --constraint constraints.txt --editable '.[local,formats,web,vertex,cluster,dev]'
	$(VENV)/python -m compileall -q src
	touch $@

demo: setup
	@PATH="$(CURDIR)/bin:$$PATH" examples/demo.sh

lint: setup
	$(VENV)/ruff check
	$(VENV)/ruff format --check --quiet
	$(VENV)/mypy
	$(VENV)/lint-imports

test: lint
	bin/pipebee pull tiny > /dev/null
	$(VENV)/cram --shell=bash tests/*.t
	$(VENV)/pytest --quiet tests/llm/test_tiny.py  # alone, since its threads spin while they wait for a core
	$(VENV)/pytest --quiet --numprocesses 4 --ignore tests/llm/test_tiny.py

test-interop: setup $(PEERS)/llama.cpp $(PEERS)/ollama $(PEERS)/mcp $(PEERS)/dap $(PEERS)/playwright $(PEERS)/frames \
		$(PEERS)/litellm $(if $(shell command -v chromium),,$(PEERS)/chromium)
	PATH="$(PEERS)/llama.cpp/bin:$(PEERS)/ollama/bin:$(MCP_PATH):$(PEERS)/chromium/bin:$(PEERS)/litellm/bin" \
		$(VENV)/pytest --quiet --maxfail 3 -rs -m interop

bench: setup $(PEERS)/aichat $(PEERS)/llm $(PEERS)/markitdown $(PEERS)/mcp $(PEERS)/structured-skills
	PYTHONPATH=tests PATH="$(PEERS)/aichat/bin:$(MCP_PATH):$(PEERS)/llm/bin:$(PEERS)/structured-skills/bin" \
		$(VENV)/python -m bench $(BENCH)

eval: setup $(if $(DATA),$(if $(findstring only ours,$(subst =, ,$(EVAL))),,$(PEERS)/lotus))
	@PYTHONPATH=tests $(VENV)/python -m evaluation $(if $(DATA),--data "$(DATA)") $(if $(MODEL),--model "$(MODEL)") $(EVAL)

# In folders of their own, because each brings a libggml that crashes the other.
$(PEERS)/llama.cpp $(PEERS)/ollama:
	tests/support/conda-install.sh $@ '$(notdir $@)=*=cpu*'

$(PEERS)/aichat:
	tests/support/conda-install.sh $@ aichat

$(PEERS)/chromium:
	tests/support/chromium-install.sh $@

$(PEERS)/playwright: | .venv/installed
	$(VENV)/pip install --quiet --target $@ 'playwright>=1.50,<2' || { rm -rf $@; exit 1; }

$(PEERS)/frames: | .venv/installed
	$(VENV)/pip install --quiet --target $@ pandas polars pyarrow || { rm -rf $@; exit 1; }

$(PEERS)/litellm:
	$(PYTHON) -m venv $@ && $@/bin/pip install --quiet --no-compile 'litellm[proxy]==1.108.36' || { rm -rf $@; exit 1; }

$(PEERS)/llm:
	$(PYTHON) -m venv $@ && $@/bin/pip install --quiet llm || { rm -rf $@; exit 1; }

$(PEERS)/markitdown:
	$(PYTHON) -m venv $@ && $@/bin/pip install --quiet 'markitdown[pdf,docx,pptx,xlsx]' || { rm -rf $@; exit 1; }

# LOTUS needs Python 3.12 or earlier. It imports torch but runs nothing on it here, so a CPU build is enough.
$(PEERS)/lotus:
	$(PYTHON) -m venv $@ && $@/bin/pip install --quiet torch==2.13.0 && $@/bin/pip install --quiet lotus-ai==1.2.4 \
		|| { rm -rf $@; exit 1; }

$(PEERS)/structured-skills:
	$(PYTHON) -m venv $@ && $@/bin/pip install --quiet structured-skills==0.3.0 'mcp<2' || { rm -rf $@; exit 1; }

$(PEERS)/nodejs:
	tests/support/conda-install.sh $@ 'nodejs>=22'

$(PEERS)/mcp: | $(PEERS)/nodejs
	$(PYTHON) -m venv $@ && $@/bin/pip install --quiet mcp-server-{time,git,fetch} \
		&& PATH="$(MCP_PATH)" npm install --silent --prefix $@ \
			@modelcontextprotocol/{server-everything@2026.8.31,inspector@0.15.0,conformance@0.1.16} || { rm -rf $@; exit 1; }

$(PEERS)/dap: | $(PEERS)/nodejs
	PATH="$(MCP_PATH)" npm install --silent --prefix $@ @vscode/{debugadapter-testsupport,debugprotocol}@1.68.0 \
		vscode-textmate@9.4.1 vscode-oniguruma@2.0.1 typescript@5.9.3 || { rm -rf $@; exit 1; }

generate: setup
	$(VENV)/python -m pipebee.commands.manuals .

constraints:
	$(VENV)/pip freeze --exclude-editable > constraints.txt

install:
	$(PYTHON) -m venv "$(PREFIX)/lib/pipebee"
	"$(PREFIX)/lib/pipebee/bin/pip" install --quiet --constraint constraints.txt '.$(if $(EXTRAS),[$(EXTRAS)])'
	mkdir -p "$(PREFIX)"/{bin,share/{man/man1,bash-completion/completions,zsh/site-functions,fish/vendor_completions.d}}
	for name in $(COMMANDS); do ln -sf "../lib/pipebee/bin/$$name" "$(PREFIX)/bin/$$name"; done
	cp man/* "$(PREFIX)/share/man/man1"
	cp completions/bash/* "$(PREFIX)/share/bash-completion/completions"
	cp completions/zsh/* "$(PREFIX)/share/zsh/site-functions"
	cp completions/fish/* "$(PREFIX)/share/fish/vendor_completions.d"

uninstall:
	rm -rf "$(PREFIX)/lib/pipebee"
	cd "$(PREFIX)" && for name in $(COMMANDS); do \
		rm -f bin/$$name share/man/man1/$$name.1 share/bash-completion/completions/$$name \
			share/zsh/site-functions/_$$name share/fish/vendor_completions.d/$$name.fish; \
	done
