"""Many loci: a folder with a run for each, fitted by a pool of workers."""
