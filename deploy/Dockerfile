# From the repository's root:  docker build -f deploy/Dockerfile --target front .
# The target `front` is the API server. The others are worker-cpu and worker-gpu.

FROM python:3.11-slim-bookworm AS wheel
WORKDIR /source
COPY . .
RUN pip wheel --no-cache-dir --no-deps --wheel-dir /wheel . \
    && python deploy/api_server_requirements.py > /wheel/api-server.txt \
    && cp constraints.txt /wheel

FROM python:3.11-slim-bookworm AS base
ENV PIP_CONSTRAINT=/wheel/constraints.txt STEELYARD_LOG_FORMAT=json STEELYARD_LOG_LEVEL=info
RUN useradd --uid 10001 --create-home steelyard
COPY --from=wheel /wheel /wheel
ENTRYPOINT ["steelyard"]

FROM base AS worker-cpu
RUN pip install --no-cache-dir --no-deps --index-url https://download.pytorch.org/whl/cpu "torch>=2.11" \
    && pip install --no-cache-dir /wheel/*.whl
USER 10001
CMD ["worker"]

# PyPI's PyTorch for Linux includes the CUDA libraries. The host supplies the driver.
# The image has no C compiler for Triton, so PyTorch must use its precompiled kernels. The root file
# system may be read-only, so the home directory, where CUDA keeps its caches, is /tmp.
FROM base AS worker-gpu
RUN pip install --no-cache-dir /wheel/*.whl
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility TORCH_DISABLE_NATIVE_JIT=1 HOME=/tmp
USER 10001
CMD ["worker", "--queue", "heavy", "--device", "cuda"]

FROM base AS front
RUN pip install --no-cache-dir --requirement /wheel/api-server.txt \
    && pip install --no-cache-dir --no-deps /wheel/*.whl
USER 10001
EXPOSE 50051 8765
CMD ["serve", "--host", "0.0.0.0", "--http-port", "8765"]
