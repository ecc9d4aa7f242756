# Tells kustomize that a variable names the Service, so that a prefix or a suffix reaches it.
nameReference:
  - kind: Service
    fieldSpecs:
      - { kind: StatefulSet, path: spec/template/spec/containers/env/value }
