# Give this file to --tenants. docs/reference/tenants.md describes every key.
version: 1

# A tenant that is not listed has weight 1, and is shown under its id.
tenants:
  web:
    name: Web shop
    weight: 2
  batch:
    name: Nightly jobs
    weight: 0.5

# The first rule that matches wins. A workload that none matches keeps the
# tenant that its publisher gave it. In a value, * stands for any text.
rules:
  - tenant: web
    match: {runtime: systemd, name: nginx.service}
  - tenant: web
    match: {tenant: "shop-*"}
  - tenant: batch
    labels: {team: analytics}
  - tenant: batch
    match: {node: "worker-*", runtime: docker}
