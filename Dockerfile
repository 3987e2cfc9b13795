FROM python:3.14-slim

WORKDIR /source
COPY requirements.txt .
RUN pip install --no-cache-dir --requirement requirements.txt
COPY . .
RUN pip install --no-cache-dir --no-deps . \
    && useradd --create-home --uid 10001 raid \
    && install --directory --owner raid /var/cache/raid

USER raid
WORKDIR /home/raid
# Kernels compile when the service starts, and the installed package is not this user's to write in.
ENV NUMBA_CACHE_DIR=/var/cache/raid

EXPOSE 8000
ENTRYPOINT ["raid"]
CMD ["serve", "--host", "0.0.0.0"]
