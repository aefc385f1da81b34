"""The worker: runs jobs that read the store, call the engine and write the results back."""
