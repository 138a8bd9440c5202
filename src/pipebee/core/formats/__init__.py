"""Folders, documents, tables and compressed files as records. Each library is imported when a file needs it."""
