FROM python:3.11-slim AS build
WORKDIR /source
COPY . .
RUN python -m venv /venv && /venv/bin/pip install --no-cache-dir -c constraints.txt .

FROM python:3.11-slim
RUN useradd --uid 10001 retina && install -d -m 700 -o retina /data
COPY --from=build /venv /venv
ENV PATH=/venv/bin:$PATH RETINA_DATA_DIR=/data
USER 10001
VOLUME /data
EXPOSE 8000
HEALTHCHECK --start-period=30s \
    CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz')"]
ENTRYPOINT ["retina-screen"]
CMD ["serve", "--host", "0.0.0.0"]
