PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint stubs redis

demo: .venv/product
	@$(BIN)/steelyard demo

test: .venv/development redis
	PATH="$$PATH:$(CURDIR)/.venv/redis/bin" $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: .venv/development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/buf lint proto

stubs: .venv/development
	$(call protoc,clients/python,proto/steelyard/v1/*.proto)
	$(call protoc,store,proto/steelyard_store/v1/*.proto)
	PATH="$(BIN):$$PATH" $(BIN)/python -m grpc_tools.protoc -Iproto \
		--grpc_python_out=clients/python --mypy_grpc_out=quiet,only_sync:clients/python \
		proto/steelyard/v1/service.proto

protoc = PATH="$(BIN):$$PATH" $(BIN)/python -m grpc_tools.protoc -Iproto \
	--python_out=$(1) --mypy_out=quiet:$(1) $(2)

redis: | $(BIN)/python
	@.ci/install-redis

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/product: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/development: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch .venv/product $@
