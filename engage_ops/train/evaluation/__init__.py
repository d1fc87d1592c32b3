"""How well embeddings predict labels."""
