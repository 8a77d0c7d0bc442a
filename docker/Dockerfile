# One image for the server and the sites. Build it from the project's root:
#   docker build -f docker/Dockerfile -t tailflower .
# For NVIDIA GPUs, add --build-arg TORCH_INDEX=https://download.pytorch.org/whl/cu130
ARG BASE=docker.io/library/python:3.11-slim-bookworm

# A stage of its own, so that torch is installed again only when a dependency changes.
FROM ${BASE} AS requirements
COPY pyproject.toml /
RUN python -c "import tomllib; print(*tomllib.load(open('/pyproject.toml', 'rb'))['project']['dependencies'], sep='\n')" > /requirements.txt

FROM ${BASE}
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
ARG TORCH="torch torchvision"
ENV PATH=/opt/tailflower/bin:$PATH PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PYTHONUNBUFFERED=1

# With an empty TORCH_INDEX, torch comes from pip's own index.
RUN python -m venv /opt/tailflower && pip install ${TORCH_INDEX:+--index-url $TORCH_INDEX} $TORCH
COPY --from=requirements /requirements.txt /tmp/
RUN pip install -r /tmp/requirements.txt

# A new volume takes its owner from the folder that it is mounted on.
RUN useradd --uid 10001 --create-home tailflower \
    && install -d -o tailflower -g tailflower -m 700 /kit /out /federation /federation/server \
        /federation/sites /federation/sites/site-1 /federation/sites/site-2 /federation/sites/site-3

COPY . /tmp/source
RUN pip install --no-deps /tmp/source && rm -r /tmp/source

# torch asks for a user name, which a container run with --user would not have.
ENV USER=tailflower
USER 10001:10001
WORKDIR /home/tailflower
EXPOSE 9092
HEALTHCHECK --interval=15s --timeout=10s --start-period=120s CMD ["tailflower", "status", "/out", "--check"]
ENTRYPOINT ["tailflower"]
CMD ["--help"]
