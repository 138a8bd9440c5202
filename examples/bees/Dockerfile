# Bees in a container, where a cell's code can reach only what is mounted. The tests do not build this file.
#
# From the top of a checkout:
#
#     docker build -f examples/bees/Dockerfile -t bees .
#     docker run --rm --read-only --cap-drop ALL --security-opt no-new-privileges \
#         --pids-limit 512 --memory 1g --tmpfs /tmp --volume "$PWD/docs:/data:ro" --env ANTHROPIC_API_KEY \
#         bees --dir /data --max-cost 0.50 "how is spending limited?" | skep-view
#
# Add --network none for a mind that needs no provider. Never mount the Docker socket.
# The ledger lives in /tmp and goes with the container, so only --max-cost limits spending, not the daily ceiling.
FROM python:3.11-slim

COPY pyproject.toml constraints.txt README.md /source/
COPY src /source/src
COPY man /source/man
COPY completions /source/completions
RUN pip install --no-cache-dir --constraint /source/constraints.txt /source && rm -r /source
COPY examples/bees /bees

USER 65534:65534
ENV HOME=/tmp PIPEBEE_HOME=/tmp/pipebee PYTHONDONTWRITEBYTECODE=1
WORKDIR /bees
ENTRYPOINT ["skep-run"]
