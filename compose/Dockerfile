# The service alone, for use with Neo4j and Qdrant servers. Build it from the repository's root.
FROM python:3.12.11-slim-bookworm AS base

FROM base AS build
RUN pip install --no-cache-dir 'uv>=0.13' && uv venv /opt/everwas
ENV VIRTUAL_ENV=/opt/everwas UV_COMPILE_BYTECODE=1 UV_NO_CACHE=1
WORKDIR /source
# Dependencies come first, so that a change to the code does not fetch them again.
COPY pyproject.toml constraints.txt ./
RUN uv pip install --torch-backend cpu --constraints constraints.txt --requirements pyproject.toml
COPY . .
RUN uv pip install --no-deps .

FROM base
RUN useradd --uid 10001 --create-home everwas && install -d -o everwas -g everwas -m 700 /data /cache
COPY --from=build /opt/everwas /opt/everwas
ENV PATH=/opt/everwas/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    EVERWAS_HOST=0.0.0.0 \
    EVERWAS_DATA=/data \
    EVERWAS_CACHE=/cache \
    HF_HOME=/cache/huggingface \
    HF_HUB_DISABLE_TELEMETRY=1 \
    ORT_DISABLE_TELEMETRY=1
USER 10001
WORKDIR /data
VOLUME /data /cache
EXPOSE 8765
CMD ["everwas", "serve"]
