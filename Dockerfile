# One image for the workers, the API, the migrations, the gateway and its receiver.
FROM python:3.11.15-slim-bookworm AS base

FROM base AS libraries
WORKDIR /source
RUN python -m venv /opt/venv
COPY . .
RUN --mount=type=cache,target=/root/.cache/pip \
    /opt/venv/bin/pip install --constraint constraints.txt ".[telemetry]"

FROM base AS code
WORKDIR /app
# Add any other folder that your code imports or reads.
COPY activities activities
COPY workflows workflows
COPY worker worker
RUN python -m compileall -q . && chmod -R a+rX,go-w .

FROM base
RUN useradd --uid 10001 --user-group --no-create-home app && install -d -o app -g app -m 700 /data
# Root owns the code, so the application cannot change it.
COPY --from=libraries /opt/venv /opt/venv
COPY --from=code /app /app
ENV PATH=/opt/venv/bin:$PATH PYTHONUNBUFFERED=1
WORKDIR /app
USER 10001:10001
CMD ["surecall", "worker", "worker.app:app"]
