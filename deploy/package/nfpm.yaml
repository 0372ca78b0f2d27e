# deploy/package/build sets the variables, and runs nfpm from the top of the checkout.
name: usagebus
arch: ${GOARCH}
version: ${VERSION}
section: admin
maintainer: The usagebus project
license: Apache-2.0
description: |-
  What each Linux node and container really uses, on NATS
  A publisher reads the kernel's counters, and consumers make dominant shares,
  alerts, a usage log, a web page and Prometheus metrics of them.
scripts:
  postinstall: deploy/package/postinstall
  preremove: deploy/package/preremove
  postremove: deploy/package/postremove
contents:
  - { src: "${STAGE}/bin/*", dst: /usr/bin/, expand: true, file_info: { mode: 0o755 } }

  # Modes are given, since a checkout's follow its umask.
  - { src: deploy/systemd/*.service, dst: /usr/lib/systemd/system/, file_info: &readable { mode: 0o644 } }
  - { src: "${STAGE}/doc/deploy/systemd/usagebus-.service.d", dst: /usr/lib/systemd/system/usagebus-.service.d, type: tree, expand: true }
  - { src: "${STAGE}/doc/deploy/systemd/usagebus-publisher.service.d", dst: /usr/lib/systemd/system/usagebus-publisher.service.d, type: tree, expand: true }
  - { src: deploy/package/usagebus.preset, dst: /usr/lib/systemd/system-preset/80-usagebus.preset, file_info: *readable }
  - { src: deploy/package/sysusers.conf, dst: /usr/lib/sysusers.d/usagebus.conf, file_info: *readable }
  - { src: deploy/package/tmpfiles.conf, dst: /usr/lib/tmpfiles.d/usagebus.conf, file_info: *readable }

  - { dst: /etc/usagebus, type: dir }
  - { src: deploy/package/usagebus.env, dst: /etc/usagebus/usagebus.env, type: config|noreplace, file_info: { mode: 0o600 } }
  - { src: deploy/package/logrotate.conf, dst: /etc/logrotate.d/usagebus, type: config|noreplace, file_info: *readable }

  - { src: "${STAGE}/completions/bash/*", dst: /usr/share/bash-completion/completions/, expand: true }
  - { src: "${STAGE}/completions/fish/*", dst: /usr/share/fish/vendor_completions.d/, expand: true }
  - { src: "${STAGE}/completions/zsh/*", dst: /usr/share/zsh/vendor-completions/, expand: true, packager: deb }
  - { src: "${STAGE}/completions/zsh/*", dst: /usr/share/zsh/site-functions/, expand: true, packager: rpm }

  - { src: "${STAGE}/doc", dst: /usr/share/doc/usagebus, type: tree, expand: true }
  - { src: LICENSE, dst: /usr/share/doc/usagebus/copyright, packager: deb, file_info: *readable }
  - { src: LICENSE, dst: /usr/share/licenses/usagebus/LICENSE, type: license, packager: rpm, file_info: *readable }
