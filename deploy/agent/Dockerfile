# A sandbox for an agent: sudo, git, Python with a kernel and the usual data packages, Node and Chromium.
#   sandhost image build -t agent deploy/agent
# See docs/dockerfiles.md.

# Debian 12 or later, with no user 1000.
ARG BASE_IMAGE=debian:bookworm-slim
FROM ${BASE_IMAGE}

# More Debian packages, such as "ffmpeg pandoc".
ARG APT_PACKAGES=""
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        bash build-essential bzip2 ca-certificates curl file git jq less openssh-client patch procps ripgrep \
        sqlite3 sudo tzdata unzip vim-tiny wget xz-utils zip \
        python3 python3-dev python3-venv nodejs npm \
        chromium fonts-dejavu-core fonts-liberation fonts-noto-color-emoji ${APT_PACKAGES} \
    && apt-get clean && rm -rf /var/lib/apt/lists/*

RUN useradd --uid 1000 --user-group --create-home --shell /bin/bash user \
    && install -d -o user -g user /opt/venv /workspace
COPY --chmod=440 <<'EOF' /etc/sudoers.d/user
user ALL=(ALL:ALL) NOPASSWD: ALL
Defaults secure_path="/opt/venv/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
Defaults env_keep+="DEBIAN_FRONTEND http_proxy https_proxy no_proxy HTTP_PROXY HTTPS_PROXY NO_PROXY"
EOF

# The environment and npm's prefix are the user's, so "pip install" and "npm install -g" need no sudo.
ENV PATH=/opt/venv/bin:/home/user/.local/bin:$PATH \
    VIRTUAL_ENV=/opt/venv \
    NPM_CONFIG_PREFIX=/home/user/.local \
    NODE_PATH=/home/user/.local/lib/node_modules \
    LANG=C.UTF-8
# More packages from PyPI, such as "polars duckdb".
ARG PYTHON_PACKAGES=""
# Root runs this, so that it also works on a server with one uid. The import makes Matplotlib's cache of fonts.
RUN python3 -m venv /opt/venv \
    && pip install --no-cache-dir ipykernel beautifulsoup4 matplotlib numpy openpyxl pandas pillow \
        pytest pyyaml requests scikit-learn scipy seaborn ${PYTHON_PACKAGES} \
    && HOME=/home/user python -c 'import matplotlib.pyplot' \
    && chown -R user:user /opt/venv /home/user

USER user
WORKDIR /workspace
