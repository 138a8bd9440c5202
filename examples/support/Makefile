# A report on a support export, under one budget:
#
#     pipebee budget 2.00 -- make -j
#
# Run it again after a kill or a budget stop, and only what is unfinished is paid for.

SHELL := bash
.SHELLFLAGS := -eu -o pipefail -c
.DELETE_ON_ERROR:

EXPORT ?= export.csv

# A target gets its name only when it is whole, since a killed make cannot delete it.
KEEP = > $@.part && mv $@.part $@

report.md: teams.csv urgent.txt
	{ echo "# Support report"; echo; ai "turn this table into a Markdown section for each team" < teams.csv; \
		printf '\n## Most urgent\n\n'; sed 's/^/- /' urgent.txt; } $(KEEP)

unique.jsonl: $(EXPORT)
	ai-dedupe "the same problem of the same customer" -f customer -f text $< $(KEEP)

teams.csv: unique.jsonl teams.txt
	ai-classify --into @teams.txt --as team "by the team that must act" $< \
		| ai-reduce --by team --csv "list the main complaints, the commonest first" $(KEEP)

urgent.txt: unique.jsonl
	ai-sort "most urgent first" --top 3 -r $< $(KEEP)
