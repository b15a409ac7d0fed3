# Sandhost with bash, Python 3.10 to 3.12, Node, JupyterLab and Chromium. See docs/install.md.
ARG BASE_IMAGE=debian:bookworm-slim
ARG GO_IMAGE=golang:1.26-bookworm
# Any image with /bin/micromamba and CA certificates.
ARG MAMBA_IMAGE=mambaorg/micromamba:2.8.1

# The optional secret "ca" replaces the trusted certificates during downloads,
# for a network that inspects TLS. It ends up in no layer.

FROM ${MAMBA_IMAGE} AS runtimes
USER 0
ARG NODE_VERSION=22
ARG JUPYTERLAB=true
# More conda-forge packages for each Python, such as "numpy matplotlib-base".
ARG PYTHON_PACKAGES=""
COPY deploy/image/install-runtimes.sh /tmp/
RUN --mount=type=secret,id=ca,target=/etc/ssl/certs/ca-certificates.crt \
    bash /tmp/install-runtimes.sh

FROM runtimes AS browser
WORKDIR /browser
COPY runtimes/catalog/browser/package*.json ./
# The copy of the lock file tells "sandhost setup" that these are installed.
RUN --mount=type=secret,id=ca,target=/etc/ssl/certs/ca-certificates.crt \
    PATH=/opt/node/bin:$PATH NODE_EXTRA_CA_CERTS=/etc/ssl/certs/ca-certificates.crt npm ci --ignore-scripts --no-audit --no-fund \
    && cp package-lock.json installed.json

FROM runtimes AS xterm
WORKDIR /web
COPY web/package.json web/package-lock.json ./
RUN --mount=type=secret,id=ca,target=/etc/ssl/certs/ca-certificates.crt \
    PATH=/opt/node/bin:$PATH NODE_EXTRA_CA_CERTS=/etc/ssl/certs/ca-certificates.crt npm ci --no-audit --no-fund

FROM ${GO_IMAGE} AS server
ENV CGO_ENABLED=0
WORKDIR /src
COPY go.mod go.sum ./
COPY tools/runsc tools/runsc
RUN --mount=type=secret,id=ca,target=/etc/ssl/certs/ca-certificates.crt \
    go mod download && go -C tools/runsc list -deps tool >/dev/null
COPY . .
COPY --from=xterm /web/node_modules web/node_modules
RUN mkdir -p web/static/xterm \
    && cp web/node_modules/@xterm/xterm/css/xterm.css web/node_modules/@xterm/*/lib/*.js web/static/xterm \
    && go run -trimpath ./plugins/bundle/build \
    && go run -trimpath ./deploy/release -unpacked -out /out

FROM ${BASE_IMAGE}
ARG BROWSER_PACKAGES="chromium fonts-liberation fonts-noto-cjk fonts-noto-color-emoji"
# More Debian packages, such as "build-essential".
ARG APT_PACKAGES=""
# The home folder and sudo are as in AIO Sandbox, so that its users' paths, volumes and commands carry over.
# The subordinate ids are the users of a sandbox with an image. A set-id newuidmap would need
# CAP_SYS_ADMIN, which a container lacks, and one with file capabilities does not.
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        bash bzip2 ca-certificates curl file git jq less libcap2-bin patch procps ripgrep sudo tzdata uidmap unzip vim-tiny xz-utils zip \
        ${BROWSER_PACKAGES} ${APT_PACKAGES} \
    && apt-get clean && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 1000 gem \
    && useradd --uid 1000 --gid 1000 --create-home --shell /bin/bash gem \
    && echo 'gem ALL=(ALL:ALL) NOPASSWD: ALL' >/etc/sudoers.d/gem && chmod 440 /etc/sudoers.d/gem \
    && echo gem:100000:65536 | tee /etc/subuid >/etc/subgid \
    && chmod u-s /usr/bin/newuidmap /usr/bin/newgidmap \
    && setcap cap_setuid=ep /usr/bin/newuidmap cap_setgid=ep /usr/bin/newgidmap \
    && install -d -o 1000 -g 1000 /var/lib/sandhost
COPY --from=runtimes /opt/ /opt/
COPY --from=browser /browser/ /opt/sandhost-browser/
COPY --from=runtimes /links/ /usr/local/bin/
COPY --from=server /out/sandhost /out/runsc /usr/local/bin/
COPY --from=server /out/LICENSE /out/NOTICES.txt /usr/local/share/doc/sandhost/
COPY sandbox.toml /etc/sandhost/

# These are variables so that they still hold when a volume replaces sandbox.toml.
ENV SANDHOST_CONFIG=/etc/sandhost/sandbox.toml \
    SANDHOST_LISTEN=0.0.0.0:8080 \
    SANDHOST_DATA_DIR=/var/lib/sandhost \
    SANDHOST_CACHE_DIR=/var/lib/sandhost/cache \
    SANDHOST_BROWSER_TOOLS=/opt/sandhost-browser \
    HOME=/home/gem \
    LANG=C.UTF-8 \
    PATH=/home/gem/.local/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
# Chromium's own sandbox needs namespaces, which a container may not make.
ENV CHROME_EXTRA_FLAGS=--no-sandbox
USER 1000:1000
WORKDIR /home/gem
# This compiles the plugins, which spares the first requests the wait unless the volume starts empty.
RUN sandhost check
VOLUME /var/lib/sandhost
EXPOSE 8080
HEALTHCHECK --interval=10s --timeout=5s --start-period=20s CMD ["sandhost", "health"]
# The server reaps orphans and stops on SIGTERM, so it needs no init before it.
ENTRYPOINT ["/usr/local/bin/sandhost"]
CMD ["serve"]
