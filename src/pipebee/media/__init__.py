"""Pictures, speech, transcripts, moderation and stored files: a provider's routes besides chat and embeddings."""
