# docker build --tag triagate .
# docker build --tag triagate:gpu --target gpu .
ARG BASE=python:3.14-slim-trixie

FROM ${BASE} AS source
# pyjpegls, which highdicom needs, has no wheel for this Python. The compiler stays in this stage.
RUN apt-get update && apt-get install --yes --no-install-recommends g++
WORKDIR /source
COPY pyproject.toml README.md ./
COPY models/breast-cytology models/breast-cytology
COPY models/chest-xray/bundle models/chest-xray/bundle
COPY service service
RUN python -m venv /opt/triagate

# EXTRAS=torch serves bundles that were built from a PyTorch model.
FROM source AS install-cpu
ARG EXTRAS=
RUN /opt/triagate/bin/pip install --no-cache-dir ".${EXTRAS:+[$EXTRAS]}"

# CUDA and cuDNN come as wheels, so the host needs only the driver.
FROM source AS install-gpu
ARG EXTRAS=
RUN /opt/triagate/bin/pip install --no-cache-dir ".[gpu${EXTRAS:+,}${EXTRAS}]"

FROM ${BASE} AS runtime
RUN groupadd --gid 10001 triagate \
    && useradd --uid 10001 --gid 10001 --home-dir /tmp --shell /usr/sbin/nologin triagate \
    && install -d -o 10001 -g 10001 -m 0750 /var/lib/triagate \
    && install -d /bundles
# The state is one level below its volume, whose top folder the service may not own.
ENV PATH=/opt/triagate/bin:${PATH} \
    ORT_DISABLE_TELEMETRY=1 \
    TRIAGATE_HOST=0.0.0.0 \
    TRIAGATE_PORT=8000 \
    TRIAGATE_STATE=/var/lib/triagate/state
WORKDIR /var/lib/triagate
VOLUME /var/lib/triagate
EXPOSE 8000
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
ENTRYPOINT ["triagate"]
CMD ["serve"]

FROM runtime AS gpu
COPY --from=install-gpu /opt/triagate /opt/triagate
# With "auto", a container that was given no GPU would run on the CPU.
ENV TRIAGATE_DEVICE=cuda \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility

FROM runtime AS cpu
COPY --from=install-cpu /opt/triagate /opt/triagate
