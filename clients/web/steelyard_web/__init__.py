"""The decision page: static files, which the service's gateway serves as they are."""

from pathlib import Path

STATIC = Path(__file__).with_name("static")
