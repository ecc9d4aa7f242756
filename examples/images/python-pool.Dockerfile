# A worker for the Python library. The context is your application: tasks.py, and Ackline's wheel in wheels/.
# docker build -t tasks -f examples/images/python-pool.Dockerfile path/to/application
ARG BASE_IMAGE=python:3.13-slim
FROM ${BASE_IMAGE}
COPY wheels /tmp/wheels
# The wheel holds both the library and the `ackline` binary. Install your other dependencies here too.
RUN pip install --no-cache-dir /tmp/wheels/*.whl
WORKDIR /app
COPY tasks.py ./
USER 65532:65532
# For plain functions, each slot is a process that stays running. Size this by the memory of your application.
ENV ACKLINE_CONCURRENCY=4
ENTRYPOINT ["ackline"]
CMD ["worker", "--queue", "emails", "--pool", "--", "python", "-m", "ackline", "tasks"]
