# In Ackline's folder:        docker build -t ackline:0.1.1 .
# In a Laravel app's folder:  composer install --no-dev && docker build -t shop-worker -f PATH/laravel.Dockerfile .
# Keep .env out of the image with a .dockerignore, and pass the settings as environment variables.
# If several applications share a Redis, give each its own ACKLINE_PREFIX, here and where it dispatches.
ARG ACKLINE_IMAGE=ackline:0.1.1
ARG BASE_IMAGE=php:8.4-cli
FROM ${ACKLINE_IMAGE} AS ackline

FROM ${BASE_IMAGE}
# pcntl lets Laravel enforce timeouts. Add your database's driver beside it.
RUN docker-php-ext-install pcntl && pecl install redis && docker-php-ext-enable redis
COPY --from=ackline /usr/local/bin/ackline /usr/local/bin/
WORKDIR /app
COPY --chown=65532:65532 . .
USER 65532:65532
# Each slot is a PHP process, which is replaced once it has grown past this size.
ENV QUEUE_CONNECTION=ackline ACKLINE_CONCURRENCY=4 ACKLINE_POOL_MAX_MEMORY=128MiB
ENTRYPOINT ["/usr/local/bin/ackline"]
CMD ["worker", "--queue", "default", "--pool", "--", "php", "artisan", "ackline:work"]
