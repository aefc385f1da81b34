"""The worker process: job claims, heartbeats, retries, device selection and Celery."""
