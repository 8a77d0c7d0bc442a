# `docker compose up` trains the embedded example over a server and three sites, and leaves the
# run in the volume `run`. docs/containers.md tells how to move the sites to other machines.
name: tailflower

x-container: &container
  image: localhost/tailflower
  pull_policy: never
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-resident: &resident
  <<: *container
  # Exit status 0 means complete or stopped. After any other, starting again resumes the run.
  restart: on-failure:5
  depends_on:
    provision: {condition: service_completed_successfully}
  healthcheck:
    test: [CMD, tailflower, status, /out, --check]
    interval: 15s
    timeout: 10s
    start_period: 120s

x-site: &site
  <<: *resident
  command: [client, /kit, --out, /out]

services:
  # Makes the keys and deals the data, once. It alone sees the authority's key and all the kits.
  provision:
    <<: *container
    build: {context: ., dockerfile: docker/Dockerfile}
    command: [provision, /federation, --host, server, --example, --set, partition.clients=3]
    network_mode: none
    healthcheck: {disable: true}
    volumes:
      - authority:/federation
      - server-kit:/federation/server
      - site-1-kit:/federation/sites/site-1
      - site-2-kit:/federation/sites/site-2
      - site-3-kit:/federation/sites/site-3

  server:
    <<: *resident
    command: [server, /kit, --out, /out]
    volumes: ["server-kit:/kit:ro", "run:/out"]

  site-1:
    <<: *site
    volumes: ["site-1-kit:/kit:ro", "site-1-state:/out"]

  site-2:
    <<: *site
    volumes: ["site-2-kit:/kit:ro", "site-2-state:/out"]

  site-3:
    <<: *site
    volumes: ["site-3-kit:/kit:ro", "site-3-state:/out"]

networks:
  default: {internal: true}

volumes:
  authority:
  server-kit:
  run:
  site-1-kit:
  site-1-state:
  site-2-kit:
  site-2-state:
  site-3-kit:
  site-3-state:
