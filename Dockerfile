FROM python:3.11-slim-bookworm AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY wsi_pipeline wsi_pipeline
COPY cli cli
# On Linux, torch's wheels bring their own CUDA libraries; the host supplies only the driver.
RUN python -m venv /opt/wsi \
    && /opt/wsi/bin/pip install --no-cache-dir --constraint constraints.txt . \
    && HF_HOME=/opt/backbones /opt/wsi/bin/wsi models --download \
    && chmod -R a+rX /opt/backbones

FROM python:3.11-slim-bookworm
COPY --from=build /opt/wsi /opt/wsi
COPY --from=build /opt/backbones /opt/backbones
RUN useradd --create-home --uid 1000 wsi && install -d -o wsi /data
ENV PATH=/opt/wsi/bin:$PATH HF_HOME=/opt/backbones
USER wsi
WORKDIR /data
ENTRYPOINT ["wsi"]
CMD ["--help"]
