"""The harness that measures allocators. docs/manual/evaluation.md is its manual."""
