apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [namespace.yaml, hub.yaml, publisher.yaml]
images:
  # Where you pushed the image that `make image` builds.
  - { name: usagebus, newName: registry.example.com/usagebus, newTag: latest }
