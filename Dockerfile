FROM python:3.11.14-slim-bookworm AS build
# cuda or cpu. torch's CUDA build brings its own libraries; the host supplies only the driver.
ARG DEVICE=cuda
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY wsi_pipeline wsi_pipeline
COPY cli cli
RUN case "$DEVICE" in cuda) ;; cpu) export UV_TORCH_BACKEND=cpu ;; *) exit 2 ;; esac \
    && python -m pip install --no-cache-dir uv==0.14.0 \
    && python -m venv --without-pip /opt/wsi \
    && uv pip install --python /opt/wsi --no-cache --compile-bytecode --constraint constraints.txt . \
    && HF_HOME=/opt/backbones /opt/wsi/bin/wsi models --download \
    && chmod -R a+rwX /opt/backbones

FROM python:3.11.14-slim-bookworm
COPY --from=build /opt/wsi /opt/wsi
COPY --from=build /opt/backbones /opt/backbones
RUN useradd --uid 1000 wsi && install -d -o wsi /data
# Under --user there may be no account, and so neither a name nor a home.
ENV PATH=/opt/wsi/bin:$PATH HF_HOME=/opt/backbones HOME=/tmp USER=wsi
USER 1000
WORKDIR /data
ENTRYPOINT ["wsi"]
CMD ["--help"]
