# Stands in for AIO Sandbox's compose file: the same service name, port, home
# folder and variables. See docs/install.md.
services:
  sandbox:
    build: .
    image: sandhost
    # It does not start without a credential: set AUTH_TOKEN (or SANDBOX_API_KEY,
    # its other name) or JWT_PUBLIC_KEY, in the environment or in .env.
    command: [serve, --watch]
    ports:
      - "127.0.0.1:${HOST_PORT:-8080}:8080"
      # JupyterLab and the sandbox's other ports, apart from the API's origin. See docs/ports.md.
      - "127.0.0.1:${PORTS_PORT:-8081}:${PORTS_PORT:-8081}"
    environment:
      AUTH_TOKEN: ${AUTH_TOKEN:-}
      SANDBOX_API_KEY: ${SANDBOX_API_KEY:-}
      JWT_PUBLIC_KEY: ${JWT_PUBLIC_KEY:-}
      WORKSPACE: ${WORKSPACE:-/home/gem}
      PYTHON_VERSION: ${PYTHON_VERSION:-}
      DISABLE_JUPYTER: ${DISABLE_JUPYTER:-false}
      JUPYTER_LAB_PORT: ${JUPYTER_LAB_PORT:-8888}
      SANDHOST_PORTS_LISTEN: 0.0.0.0:${PORTS_PORT:-8081}
      TZ: ${TZ:-UTC}
      # The container is the boundary. docs/security.md says what "namespace" needs.
      SANDHOST_ISOLATION: ${SANDHOST_ISOLATION:-none}
    volumes:
      - home:/home/gem
      - data:/var/lib/sandhost
      # A folder with your sandbox.toml and plugins:
      # - ./config:/etc/sandhost:ro
    cap_drop: [ALL]
    # What sudo and apt need. To do without them, put this in the place of the next line:
    # security_opt: ["no-new-privileges:true"]
    cap_add: [AUDIT_WRITE, CHOWN, DAC_OVERRIDE, FOWNER, FSETID, KILL, SETFCAP, SETGID, SETUID]
    extra_hosts: ["host.docker.internal:host-gateway"]
    shm_size: 2gb
    restart: unless-stopped
    # Shutdown hooks have a minute.
    stop_grace_period: 90s

volumes:
  home:
  data:
