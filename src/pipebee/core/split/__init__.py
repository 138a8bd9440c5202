"""What a record is: one module for each family of input forms."""

FORMS = ("auto", "json", "sections", "lines", "csv", "paragraphs", "whole", "nul")
