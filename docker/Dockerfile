# One image for every seqbench service. Build it from the repository's root:
#     docker build --file docker/Dockerfile .
# torch's default build brings the CUDA libraries, and also runs without a GPU. For a much smaller
# image with no CUDA, set TORCH_INDEX to the address of PyTorch's index of CPU builds.
FROM python:3.14-slim-trixie
ENV PIP_NO_CACHE_DIR=1 PIP_CONSTRAINT=/opt/constraints.txt PYTHONUNBUFFERED=1
COPY constraints.txt /opt/constraints.txt

ARG TORCH_INDEX=""
RUN pip install ${TORCH_INDEX:+--no-deps --index-url "$TORCH_INDEX"} torch

COPY pyproject.toml README.md /opt/seqbench/
COPY pipeline /opt/seqbench/pipeline
COPY sql /opt/seqbench/sql
COPY dags /opt/seqbench/dags
RUN pip install '/opt/seqbench[text,workers]' \
    && useradd --uid 50000 --create-home seqbench \
    && install --directory --owner seqbench /state

USER 50000
WORKDIR /state
