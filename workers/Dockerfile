# From the root of a clone: docker build -f workers/Dockerfile -t tenantbleed:0.1.0 .
ARG BASE=python:3.13-slim-bookworm

FROM ${BASE} AS build
RUN pip install --no-cache-dir uv==0.13.15
ENV UV_PROJECT_ENVIRONMENT=/opt/tenantbleed UV_PYTHON_DOWNLOADS=never UV_COMPILE_BYTECODE=1 UV_NO_CACHE=1
WORKDIR /clone
# The dependencies get a layer of their own, which a change of source leaves alone.
COPY pyproject.toml uv.lock ./
# --seed adds pip, with which an image built on this one installs an adapter's libraries.
RUN uv venv --seed /opt/tenantbleed && uv sync --locked --no-dev --extra ray --no-install-project
COPY README.md LICENSE ./
COPY src src
RUN uv sync --locked --no-dev --extra ray --no-editable

FROM ${BASE}
# KubeRay probes with wget, and starts Ray from a login shell, which resets PATH: hence the links.
# The bootstrap file keeps Ray from asking cloud metadata addresses where it is.
# Debian drops superseded versions, so a pin would break the build.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends wget \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --create-home tenantbleed \
    && install -d -o tenantbleed -g tenantbleed /results \
    && printf 'provider:\n  type: local\n' >/home/tenantbleed/ray_bootstrap_config.yaml \
    && ln -s /opt/tenantbleed/bin/ray /opt/tenantbleed/bin/tenantbleed /usr/local/bin/
COPY --from=build /opt/tenantbleed /opt/tenantbleed
COPY workers/start.sh /usr/local/bin/tenantbleed-host
ENV PATH=/opt/tenantbleed/bin:$PATH RAY_USAGE_STATS_ENABLED=0 RAY_worker_niceness=0
USER 10001:10001
WORKDIR /results
ENTRYPOINT ["tenantbleed"]
CMD ["--help"]
