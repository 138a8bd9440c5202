"""Chunking, embeddings, search and memory."""
