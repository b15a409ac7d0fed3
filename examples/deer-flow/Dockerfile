# Sandhost as deer-flow's sandbox image. deer-flow starts a container for each thread, and
# sends it no credential. So the container is the boundary, and its port must stay private.
ARG BASE_IMAGE=sandhost
FROM ${BASE_IMAGE}
ENV SANDHOST_ISOLATION=none
COPY sandbox.toml /etc/sandhost/
CMD ["serve", "--allow-remote-without-auth"]
