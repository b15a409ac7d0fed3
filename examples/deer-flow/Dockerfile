# Sandhost as deer-flow's sandbox image. deer-flow starts a container for each thread, and
# sends it no credential. So the container is the boundary, and its port must stay private:
# set DEER_FLOW_SANDBOX_BIND_HOST=127.0.0.1 in deer-flow's environment.
ARG BASE_IMAGE=sandhost
FROM ${BASE_IMAGE}
ENV SANDHOST_ISOLATION=none
COPY sandbox.toml /etc/sandhost/
CMD ["serve", "--allow-remote-without-auth"]
