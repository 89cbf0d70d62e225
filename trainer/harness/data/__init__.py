"""From text to batches: sources, the tokenizer, packed rows and the loader."""
