FROM python:3.11-slim AS build
WORKDIR /source
COPY . .
RUN python -m venv /venv && /venv/bin/pip install --no-cache-dir -c constraints.txt ".[postgres,s3]"

FROM build AS build-gpu
RUN PIP_NO_CACHE_DIR=1 sh deploy/use-gpu /venv

FROM python:3.11-slim AS runtime
RUN useradd --uid 10001 --no-log-init retina && install -d -m 700 -o retina /data
ENV PATH=/venv/bin:$PATH RETINA_DATA_DIR=/data
USER 10001
VOLUME /data
EXPOSE 8000
HEALTHCHECK --start-period=60s \
    CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz')"]
ENTRYPOINT ["retina-screen"]
CMD ["serve", "--host", "0.0.0.0"]

FROM runtime AS gpu
ENV RETINA_DEVICE=cuda NVIDIA_DRIVER_CAPABILITIES=compute,utility
COPY --from=build-gpu /venv /venv

# The last stage is the default target.
FROM runtime AS cpu
COPY --from=build /venv /venv
