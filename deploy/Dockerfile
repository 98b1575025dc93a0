# From the repository's root: docker build -f deploy/Dockerfile -t quota-ledger .
FROM python:3.13-slim AS build
WORKDIR /source
COPY pyproject.toml README.md ./
COPY ledger ledger
COPY migrations migrations
RUN python -m venv /opt/ledger && /opt/ledger/bin/pip install --no-cache-dir '.[postgresql]'

FROM python:3.13-slim
COPY --from=build /opt/ledger /opt/ledger
ENV PATH=/opt/ledger/bin:$PATH
RUN install -d -o 65532 -g 65532 /data
# A number, so that Kubernetes can check runAsNonRoot.
USER 65532:65532
WORKDIR /data
ENTRYPOINT ["ledger"]
CMD ["--help"]
