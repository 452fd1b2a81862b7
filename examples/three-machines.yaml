# A cluster that survives the loss of any one machine. Put this file on each of them, and run there:
#
#   KACHI_SECRET=… kachi up --config three-machines.yaml --machine NAME
#
# The machines may start in any order. They need to reach each other on ports 4222 and 6222.

machines:
  - { name: one, address: 10.0.0.1, nats: true }
  - { name: two, address: 10.0.0.2, nats: true }
  - { name: three, address: 10.0.0.3, nats: true }

nats:
  secret: ${KACHI_SECRET} # the same everywhere: openssl rand -hex 24

index:
  shards: 3
  replicas: 2

domains:
  - https://example.org/
  - { seed: "https://example.com/", dedicated: true }
