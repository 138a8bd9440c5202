"""The .ss language: from source text to a checked tree, and from that to the IR."""
