# Two gateways behind nginx, over PostgreSQL and SeaweedFS, on one machine. docs/deploy.md shows how to start it.
name: stowd

x-gateway: &gateway
  image: ${STOWD_IMAGE:-stowd}
  command: [serve, --config, /etc/stowd/stowd.json, --data, /data]
  environment:
    STOWD_ROOT_USER: ${STOWD_ROOT_USER:?put it in .env}
    STOWD_ROOT_PASSWORD: ${STOWD_ROOT_PASSWORD:?put it in .env}
    # The password stands in a URL, so it must be of letters and digits.
    DATABASE_URL: postgres://stowd:${POSTGRES_PASSWORD:?put it in .env}@postgres/stowd?sslmode=disable
    POOL_SECRET_KEY: ${POOL_SECRET_KEY:?put it in .env}
  volumes:
    - ./stowd.json:/etc/stowd/stowd.json:ro,z
    # Scratch space.
    - /data
  networks: [front, back]
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # Above limits.shutdownGrace.
  stop_grace_period: 35s
  restart: unless-stopped
  depends_on:
    postgres: {condition: service_healthy}
    pool-bucket: {condition: service_completed_successfully}

services:
  nginx:
    image: docker.io/library/nginx:1.28-alpine
    ports: ["${STOWD_PUBLISH:-127.0.0.1:9000}:9000"]
    volumes: ["./nginx.conf:/etc/nginx/nginx.conf:ro,z"]
    networks: [front]
    restart: unless-stopped
    # nginx looks the gateways up once, so it restarts when they are made anew.
    depends_on:
      gateway-1: {condition: service_healthy, restart: true}
      gateway-2: {condition: service_healthy, restart: true}

  # A further gateway needs a line here, one above, and one in nginx.conf.
  gateway-1: *gateway
  gateway-2: *gateway

  postgres:
    image: docker.io/library/postgres:17
    environment:
      POSTGRES_USER: stowd
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?put it in .env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    networks: [back]
    shm_size: 256mb
    restart: unless-stopped
    healthcheck:
      # Over TCP, which stays closed while the image sets up a new database.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, stowd]
      interval: 5s
      start_period: 2m

  # It answers a write before the disk has it, so a power cut can lose the newest objects.
  seaweedfs:
    image: docker.io/chrislusf/seaweedfs:4.18
    command:
      - server
      - -dir=/data
      - -ip=seaweedfs
      - -master.peers=none
      - -master.telemetry=false
      - -master.volumePreallocate=false
      - -volume.max=0
      - -s3
    environment:
      AWS_ACCESS_KEY_ID: stowd
      AWS_SECRET_ACCESS_KEY: ${POOL_SECRET_KEY:?put it in .env}
    volumes: ["seaweedfs:/data"]
    networks: [back]
    stop_grace_period: 35s
    restart: unless-stopped
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://seaweedfs:8333/healthz"]
      interval: 5s
      start_period: 2m

  # Makes the pool's bucket. Running it again keeps what is there.
  pool-bucket:
    image: docker.io/chrislusf/seaweedfs:4.18
    entrypoint: [sh, -c]
    command: ["echo 's3.bucket.create -name pool' | weed shell -master=seaweedfs:9333"]
    networks: [back]
    depends_on:
      seaweedfs: {condition: service_healthy}

networks:
  front:
  # SeaweedFS's other ports ask for no credentials.
  back: {internal: true}

volumes:
  postgres:
  seaweedfs:
