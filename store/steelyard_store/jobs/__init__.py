"""The stored names of queues, jobs and blobs."""
