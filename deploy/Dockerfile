# From the repository's root: docker build -f deploy/Dockerfile -t quota-ledger:1.1.0 .
# Another BASE needs `python3` (3.11 or later, with venv), `install`, `sleep` and the usual certificate authorities.
ARG BASE=python:3.13-slim

FROM $BASE AS build
WORKDIR /source
COPY pyproject.toml README.md ./
COPY ledger ledger
COPY migrations migrations
RUN python3 -m venv /opt/ledger && /opt/ledger/bin/pip install --no-cache-dir --no-compile '.[all]'
# Some builders round the times of files, which would make ordinary bytecode stale, and every start slow.
RUN python3 -m compileall -q -f -j 0 --invalidation-mode unchecked-hash /opt/ledger/lib

FROM $BASE
COPY --from=build /opt/ledger /opt/ledger
ENV PATH=/opt/ledger/bin:$PATH
RUN install -d -o 65532 -g 65532 /data
# A number, so that Kubernetes can check runAsNonRoot.
USER 65532:65532
WORKDIR /data
ENTRYPOINT ["ledger"]
CMD ["--help"]
