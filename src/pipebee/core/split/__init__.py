"""What a record is: one module for each family of input forms."""

FORMS = (
    "auto",
    "json",
    "json-log",
    "csv",
    "sections",
    "code",
    "log",
    "cues",
    "paragraphs",
    "lines",
    "whole",
    "nul",
)
