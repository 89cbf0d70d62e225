"""What train.py runs on: data, tokenizer, loader, clock and score. See docs/harness.md."""
