"""Process setup shared by API servers and workers: Celery, logging, metrics and launching."""
