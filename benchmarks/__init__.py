"""Speed and memory against peers, in one run on the same cores. See docs/performance.md."""
