"""The same scripted workloads on this runtime and on its peers. See docs/performance.md."""
